# Liu, Wang and Liu (2011), section 4.1: SIFT at three scales on Caltech-101.
# The paper does not give the three patch sizes.
extends: liu2011/caltech101
descriptor.patch: [16, 24, 32]
sweep:
  method:
    Localized soft: {}
    LLC: {coding: {kind: llc, neighbors: 5}}
report:
  published:
    Localized soft: 76.48 ± 0.71
    LLC: 75.28 ± 0.79
