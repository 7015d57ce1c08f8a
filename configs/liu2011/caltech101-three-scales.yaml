# Liu, Wang and Liu (2011), section 4.1: SIFT at three scales on Caltech-101.
# The paper does not give the three patch sizes.
dataset:
  name: Caltech-101
  path: ${SOFTBOW_DATA}/caltech101
  max_side: 300
  splits: {kind: per_class, train: 30, repeats: 10}
descriptor: {kind: dense_sift, patch: [16, 24, 32], step: 8}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: 5, beta: 10}
pooling: {kind: max, pyramid: [1, 2, 4]}
classifier: {kind: svm, kernel: linear, C: auto}
sweep:
  method:
    Localized soft: {}
    LLC: {coding: {kind: llc, neighbors: 5}}
report:
  published:
    Localized soft: 76.48 ± 0.71
    LLC: 75.28 ± 0.79
