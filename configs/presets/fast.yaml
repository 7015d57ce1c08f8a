# A quick first score: small Fisher vectors of RootSIFT, and of color if the images have it.
dataset: {max_side: 256, min_side: 64, copies: together}
descriptor: {kind: dense_sift, patch: [16, 32], step: [8, 16]}
transform: {root: true, pca: 64, xy: 0.5}
codebook: {size: 64, shrink: true, fit_on: auto}
coding: {kind: fisher}
pooling: {kind: average, pyramid: [1]}
channels:
  - name: shape
  - name: color
    only: color
    descriptor: {kind: color_moments, patch: 16, step: 12}
    transform: {root: false, pca: 32, xy: 0.1}
    codebook: {size: 32}
  - name: counts  # Residuals say little of a word that only one class has. Its count does.
    only: learned
    codebook.kind: gmm
    coding: {kind: hard}
    pooling: {power: 0.5}
  - name: levels  # The same for brightness and bands.
    only: measurements
    descriptor: {kind: color_moments, patch: 16, step: 12}
    transform: {root: false, pca: 32, xy: 0.1}
    codebook.kind: gmm
    codebook.size: 32
    coding: {kind: hard}
    pooling: {power: 0.5}
classifier: {kind: kda, kernel: linear, combine: tuned, kernel_items: 4000, class_weight: balanced}
