# Liu, Wang and Liu (2011), Figure 4: accuracy against the number of neighbors on Scene-15.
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
  coding.neighbors: [1, 2, 5, 10, 20, 40, 100, all]
report:
  published:
    coding.neighbors=5: 82.70 ± 0.39
