# Liu, Wang and Liu (2011), Tables 1 to 3 as one table. For one dataset: --set dataset=Scene-15
# The paper tunes the beta of soft assignment; 60 suits this SIFT on Scene-15. Its figures for hard
# assignment and sparse coding are quoted from other papers.
descriptor: {kind: dense_sift, patch: 16, step: 8}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: 5, beta: 10}
pooling: {kind: max, pyramid: [1, 2, 4]}
classifier: {kind: svm, kernel: linear, C: auto}
sweep:
  dataset:
    Caltech-101:
      dataset:
        name: Caltech-101
        path: ${SOFTBOW_DATA}/caltech101
        copies: report
        max_side: 300
        splits: {kind: per_class, train: 30, repeats: 10}
      descriptor: {blur: 0.8, contrast: 0.03, opposite: 0.3}
    Scene-15:
      dataset:
        name: Scene-15
        path: ${SOFTBOW_DATA}/scene15
        copies: report
        max_side: 300
        splits: {kind: per_class, train: 100, repeats: 10}
      descriptor.gradient: forward  # Our choice for this set: see docs/results.md.
    UIUC 8-Sport:
      dataset:
        name: UIUC 8-Sport
        path: ${SOFTBOW_DATA}/uiuc8
        copies: report
        max_side: 400
        splits: {kind: per_class, train: 70, test: 60, repeats: 10}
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
arms:
  Caltech-101, Soft: {coding.beta: 30}  # The best that the paper found there.
report:
  rows: method
  columns: dataset
  published:
    Caltech-101, Localized soft: 74.21 ± 0.81
    Caltech-101, Soft: 72.56 ± 0.65
    Caltech-101, LLC: 71.25 ± 0.98
    Caltech-101, Hard: 64.3 ± 0.9
    Caltech-101, Sparse on a dictionary: 71.5 to 73.2
    Scene-15, Localized soft: 82.70 ± 0.39
    Scene-15, Soft: 81.09 ± 0.43
    Scene-15, LLC: 81.53 ± 0.65
    Scene-15, Hard: 80.1 ± 0.6
    Scene-15, Sparse on a dictionary: 80.28 to 83.1
    UIUC 8-Sport, Localized soft: 82.29 ± 1.84
    UIUC 8-Sport, Soft: 82.04 ± 2.37
    UIUC 8-Sport, LLC: 81.41 ± 1.84
    UIUC 8-Sport, Sparse on a dictionary: 82.74 ± 1.46
