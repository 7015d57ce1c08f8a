# The best accuracy without a network, on scenes and objects.
# Fisher vectors of fine detail, of coarse shapes with their layout, and of color. Cross-validation
# on the training items weights them.
dataset: {max_side: 320, min_side: 64, copies: together}
descriptor: {kind: dense_sift, patch: [12, 18, 28], step: [6, 8, 10], gradient: forward, opposite: 0.2}
transform: {root: true, pca: 80, xy: 0.5}
codebook: {size: 256, shrink: true, fit_on: auto}
coding: {kind: fisher}
pooling: {kind: average, pyramid: [1]}
channels:
  - name: detail
  - name: layout
    descriptor: {kind: dense_sift, patch: [24, 32, 48, 64], step: [6, 8, 12, 16], blur: 0.7, opposite: 0.3}
    transform: {pca: 64, xy: 0}
    codebook: {size: 64}
    pooling: {pyramid: [1, 2, 3x1], cell_norm: l2}
  - name: color
    only: color
    descriptor: {kind: color_moments, patch: [16, 32], step: [8, 12]}
    transform: {root: false, pca: 48, xy: 0.1}
    codebook: {size: 128}
  - name: counts  # Residuals say little of a word that only one class has. Its presence does.
    only: learned
    descriptor: {kind: dense_sift, patch: [24, 32, 48, 64], step: [6, 8, 12, 16], blur: 0.7, opposite: 0.3}
    transform: {pca: 64, xy: 0}
    codebook: {kind: kmeans, size: 1000, shrink: true, fit_on: auto}
    coding: {kind: soft, neighbors: 5, beta: 10}
    pooling: {kind: max, pyramid: [1, 2, 3x1], cell_norm: l2}
  - name: levels  # Counts for brightness and bands.
    only: measurements
    descriptor: {kind: color_moments, patch: [16, 32], step: [8, 12]}
    transform: {root: false, pca: 48, xy: 0.1}
    codebook.kind: gmm
    codebook.size: 128
    coding: {kind: hard}
    pooling: {power: 0.5}
classifier: {kind: kda, kernel: linear, combine: tuned, kernel_items: 4000, class_weight: balanced}
