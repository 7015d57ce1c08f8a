# Liu, Wang and Liu (2011): localized soft assignment on Scene-15.
dataset:
  name: Scene-15
  path: ${SOFTBOW_DATA}/scene15
  copies: report
  max_side: 300
  splits: {kind: per_class, train: 100, repeats: 10}
# The paper does not say how gradients are taken. Forward ones are our choice: see docs/results.md.
descriptor: {kind: dense_sift, patch: 16, step: 8, gradient: forward}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: 5, beta: 10}
pooling: {kind: max, pyramid: [1, 2, 4]}
classifier: {kind: svm, kernel: linear, C: auto}
report:
  published: 82.70 ± 0.39
