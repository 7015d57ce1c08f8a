# Liu, Wang and Liu (2011): localized soft assignment on UIUC 8-Sport.
dataset:
  name: UIUC 8-Sport
  path: ${SOFTBOW_DATA}/uiuc8
  copies: report
  max_side: 400
  splits: {kind: per_class, train: 70, test: 60, repeats: 10}
descriptor: {kind: dense_sift, patch: 16, step: 8}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: 5, beta: 10}
pooling: {kind: max, pyramid: [1, 2, 4]}
classifier: {kind: svm, kernel: linear, C: auto}
report:
  published: 82.29 ± 1.84
