# Koniusz and Mikolajczyk (2011), Figures 2 and 3: sigma on Flowers 17.
# Is the sigma of least reconstruction error, at scale 1, also that of the best score? For the full
# mixture the scale multiplies the floor on its sigmas.
dataset:
  kind: flowers17
  name: Flowers 17
  path: ${SOFTBOW_DATA}/flowers17
  copies: report
descriptor: {kind: opponent_sift, detector: harris_laplace, points: 2300}
codebook: {kind: kmeans, size: 1000, fit_on: all}
coding: {kind: soft, neighbors: all, sigma: auto}
pooling: {kind: average, pyramid: [1], norm: l1}
classifier: {kind: kda, kernel: chi2}
sweep:
  words:
    k-means: {}
    Random: {codebook.kind: random}
    Full mixture:
      codebook.kind: gmm
      codebook.covariance: spherical
      coding: {kind: gmm, sigma_floor: auto}
  coding.sigma_scale:
    hard: {coding: {kind: hard}}
    0.5: {coding.sigma_scale: 0.5}
    0.7: {coding.sigma_scale: 0.7}
    0.85: {coding.sigma_scale: 0.85}
    1: {coding.sigma_scale: 1}
    1.2: {coding.sigma_scale: 1.2}
    1.4: {coding.sigma_scale: 1.4}
    2: {coding.sigma_scale: 2}
report:
  rows: coding.sigma_scale
  columns: words
