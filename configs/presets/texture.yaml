# Textures, materials, microscope tiles and aerial photos.
# Fisher vectors of fine detail, coarse shapes and color, all blind to where a patch lies.
dataset: {max_side: 320, min_side: 64, copies: together}
descriptor: {kind: dense_sift, patch: [12, 18, 28], step: [4, 6, 7], gradient: forward}
transform: {root: true, pca: 80}
codebook: {size: 128, shrink: true, fit_on: auto}
coding: {kind: fisher}
pooling: {kind: average, pyramid: [1]}
channels:
  - name: detail
  - name: shape
    descriptor: {kind: dense_sift, patch: [24, 32, 48, 64], step: [6, 8, 12, 16], blur: 0.7}
    transform: {pca: 64}
  - name: color
    only: color
    descriptor: {kind: color_moments, patch: [16, 32], step: [8, 12]}
    transform: {root: false, pca: 48}
  - name: counts  # Residuals say little of a word that only one class has. Its count does.
    only: learned
    codebook.kind: gmm
    coding: {kind: hard}
    pooling: {power: 0.5}
  - name: levels  # The same for brightness and bands.
    only: measurements
    descriptor: {kind: color_moments, patch: [16, 32], step: [8, 12]}
    transform: {root: false, pca: 48}
    codebook.kind: gmm
    codebook.size: 128
    coding: {kind: hard}
    pooling: {power: 0.5}
classifier: {kind: kda, kernel: linear, combine: tuned, kernel_items: 4000, class_weight: balanced}
