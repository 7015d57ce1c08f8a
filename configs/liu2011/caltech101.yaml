# Liu, Wang and Liu (2011): localized soft assignment on Caltech-101.
dataset:
  name: Caltech-101
  path: ${SOFTBOW_DATA}/caltech101
  copies: report
  max_side: 300
  splits: {kind: per_class, train: 30, repeats: 10}
# The paper leaves blur, contrast and opposite open: see docs/results.md.
descriptor: {kind: dense_sift, patch: 16, step: 8, blur: 0.8, contrast: 0.03, opposite: 0.3}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: 5, beta: 10}
pooling: {kind: max, pyramid: [1, 2, 4]}
classifier: {kind: svm, kernel: linear, C: auto}
report:
  published: 74.21 ± 0.81
