# Koniusz and Mikolajczyk (2011): several descriptors on Flowers 17, their kernels combined.
# The channels' settings are ours, as is the design of `segments`. The published figure is the one
# that the paper quotes for the multiple kernel learning of Yan et al. (2010).
dataset:
  kind: flowers17
  name: Flowers 17
  path: ${SOFTBOW_DATA}/flowers17
  copies: report
descriptor: {kind: opponent_sift, detector: harris_laplace, points: 2300}
transform: {root: true, xy: 0.3}
codebook: {kind: kmeans, size: 1500, sample: 150000, fit_on: all}
coding: {kind: soft, neighbors: all, sigma: auto}
pooling: {kind: average, pyramid: [1], power: 0.5, norm: l1}
classifier: {kind: kda, kernel: chi2}
channels:
  - name: points
  - name: grid
    descriptor: {kind: dense_sift, patch: [16, 32], step: [8, 16]}
  - name: color
    descriptor: {kind: color_moments, patch: 8, step: 8}
    transform: {root: false, xy: 0.1}
    codebook: {size: 1000}
  - name: segments
    descriptor: {kind: segments}
    transform: {root: false}
sweep:
  kernels:
    Average: {}
    MKL: {classifier.combine: mkl}
report:
  published:
    MKL: 86.7
