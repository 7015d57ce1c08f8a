# Textures, materials, microscope tiles and aerial photos: Fisher vectors that ignore where a
# patch lies.
dataset: {max_side: 320}
descriptor: {kind: dense_sift, patch: [12, 16, 24, 32], step: [4, 4, 6, 8]}
transform: {root: true, pca: 80}
codebook: {size: 256, shrink: true, fit_on: all}
coding: {kind: fisher}
pooling: {kind: average, pyramid: [1]}
channels:
  - name: shape
  - name: color
    only: color
    descriptor: {kind: color_moments, patch: [12, 24], step: [6, 12]}
    transform: {root: false, pca: 48}
    codebook: {size: 128}
classifier: {kind: svm, kernel: linear, combine: tuned}
