# The best accuracy on scenes and objects: Fisher vectors of RootSIFT at four scales, a channel
# for layout and one for color, weighted by cross-validation on the training items.
dataset: {max_side: 320}
descriptor: {kind: dense_sift, patch: [16, 24, 32, 48], step: [4, 6, 8, 12]}
transform: {root: true, pca: 80, xy: 0.5}
codebook: {size: 256, shrink: true, fit_on: all}
coding: {kind: fisher}
pooling: {kind: average, pyramid: [1]}
channels:
  - name: shape
  - name: layout
    transform: {xy: 0}
    codebook: {size: 64}
    pooling: {pyramid: [2, 3x1]}
  - name: color
    only: color
    descriptor: {kind: color_moments, patch: [16, 32], step: [6, 12]}
    transform: {root: false, pca: 48, xy: 0.1}
    codebook: {size: 128}
classifier: {kind: svm, kernel: linear, combine: tuned}
