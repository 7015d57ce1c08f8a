# Liu, Wang and Liu (2011), Table 4: mix-order against max pooling on Scene-15.
# The paper weights the nine orders by MKL. The second arm simply concatenates them.
# It gives no norm for the weights, so 4 is our choice.
dataset:
  name: Scene-15
  path: ${SOFTBOW_DATA}/scene15
  max_side: 300
  splits: {kind: per_class, train: 100, repeats: 10}
# The paper does not say how gradients are taken. Forward ones are our choice: see docs/results.md.
descriptor: {kind: dense_sift, patch: 16, step: 8, gradient: forward}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: 5, beta: 10}
pooling: {kind: max, pyramid: [1, 2, 4]}
classifier: {kind: svm, kernel: linear, C: auto}
sweep:
  method:
    Max: {}
    Concatenated orders: {pooling.kind: mix_order, pooling.orders: 9}
    MKL: {pooling.kind: mix_order, pooling.orders: 9, classifier: {combine: mkl, mkl_norm: 4}}
report:
  published:
    Max: 82.70 ± 0.39
    MKL: 83.76 ± 0.59
