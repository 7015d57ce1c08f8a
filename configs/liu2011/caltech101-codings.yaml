# Liu, Wang and Liu (2011), Table 1: the codings on Caltech-101.
# The beta of soft assignment is the best that the paper found on this set. Its figures for hard
# assignment and sparse coding are quoted from other papers.
dataset:
  name: Caltech-101
  path: ${SOFTBOW_DATA}/caltech101
  max_side: 300
  splits: {kind: per_class, train: 30, repeats: 10}
descriptor: {kind: dense_sift, patch: 16, step: 8}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: 5, beta: 10}
pooling: {kind: max, pyramid: [1, 2, 4]}
classifier: {kind: svm, kernel: linear, C: auto}
sweep:
  method:
    Localized soft: {}
    Soft: {coding.neighbors: all, coding.beta: 30}
    LLC: {coding: {kind: llc, neighbors: 5}}
    Hard: {coding: {kind: hard}}
    Sparse: {coding: {kind: sparse, lambda: 0.3}}
    Sparse on a dictionary:
      codebook: {kind: dictionary, size: 1000, lambda: 0.3, fit_on: all}
      coding: {kind: sparse, lambda: 0.3}
    Localized soft with RootSIFT (not the paper's): {transform.root: true}
report:
  published:
    Localized soft: 74.21 ± 0.81
    Soft: 72.56 ± 0.65
    LLC: 71.25 ± 0.98
    Hard: 64.3 ± 0.9
    Sparse on a dictionary: 71.5 to 73.2
