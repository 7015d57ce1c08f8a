# Liu, Wang and Liu (2011), Table 3: the codings on UIUC 8-Sport.
# The paper tunes the beta of soft assignment; 60 suits this SIFT on Scene-15. Its figure for
# sparse coding is quoted from another paper.
extends: liu2011/uiuc8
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
