# Liu, Wang and Liu (2011), Table 2: the codings on Scene-15.
# The paper tunes the beta of soft assignment; 60 suits this SIFT on Scene-15. Its figures for hard
# assignment and sparse coding are quoted from other papers.
extends: liu2011/scene15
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
    Localized soft: 82.70 ± 0.39
    Soft: 81.09 ± 0.43
    LLC: 81.53 ± 0.65
    Hard: 80.1 ± 0.6
    Sparse on a dictionary: 80.28 to 83.1
