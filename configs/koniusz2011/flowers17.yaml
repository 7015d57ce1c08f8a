# Koniusz and Mikolajczyk (2011): Opponent SIFT at Harris-Laplace points on Flowers 17.
# The paper uses three pyramid levels, and prints no accuracy for this descriptor.
dataset:
  kind: flowers17
  name: Flowers 17
  path: ${SOFTBOW_DATA}/flowers17
  copies: report
descriptor: {kind: opponent_sift, detector: harris_laplace, points: 2300}
codebook: {kind: kmeans, size: 4000, fit_on: all}
coding: {kind: soft, neighbors: all, sigma: auto}
pooling: {kind: average, pyramid: [1], norm: l1}
classifier: {kind: kda, kernel: chi2}
sweep:
  layout:
    Three levels: {pooling.pyramid: [1, 2, 4]}
    No pyramid: {}
