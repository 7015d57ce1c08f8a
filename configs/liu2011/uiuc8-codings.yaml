# Liu, Wang and Liu (2011), Table 3: the codings on UIUC 8-Sport.
# The paper tunes the beta of soft assignment; 60 suits this SIFT on Scene-15. Its figure for
# sparse coding is quoted from another paper.
dataset:
  name: UIUC 8-Sport
  path: ${SOFTBOW_DATA}/uiuc8
  max_side: 400
  splits: {kind: per_class, train: 70, test: 60, repeats: 10}
descriptor: {kind: dense_sift, patch: 16, step: 8}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: 5, beta: 10}
pooling: {kind: max, pyramid: [1, 2, 4]}
classifier: {kind: svm, kernel: linear, C: auto}
sweep:
  method:
    Localized soft: {}
    Soft: {coding.neighbors: all, coding.beta: 60}
    LLC: {coding: {kind: llc, neighbors: 5}}
    Hard: {coding: {kind: hard}}
    Sparse: {coding: {kind: sparse, lambda: 0.3}}
    Sparse on a dictionary:
      codebook: {kind: dictionary, size: 1000, lambda: 0.3, fit_on: all}
      coding: {kind: sparse, lambda: 0.3}
    Localized soft with RootSIFT (not the paper's): {transform.root: true}
report:
  published:
    Localized soft: 82.29 ± 1.84
    Soft: 82.04 ± 2.37
    LLC: 81.41 ± 1.84
    Sparse on a dictionary: 82.74 ± 1.46
