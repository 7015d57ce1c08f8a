# Liu, Wang and Liu (2011), Table 1: the codings on Caltech-101.
# The beta of soft assignment is the best that the paper found on this set. Its figures for hard
# assignment and sparse coding are quoted from other papers.
extends: liu2011/caltech101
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
