# Koniusz and Mikolajczyk (2011): PASCAL VOC2010 actions, scored on the validation set.
# The paper gives neither the weight of x and y nor the pooling and classifier of its comparison
# with sparse coding, so those are ours.
dataset:
  kind: voc_action
  name: VOC2010 actions
  path: ${SOFTBOW_DATA}/voc_action
  copies: report
  year: 2010
descriptor: {kind: dense_sift, patch: [32, 48, 64, 80], step: [8, 14, 20, 26]}
codebook: {kind: kmeans, size: 4000, fit_on: all}
coding: {kind: soft, neighbors: all, sigma: auto}
pooling: {kind: average, pyramid: [1, 2, 4], norm: l1}
classifier: {kind: kda, kernel: chi2}
sweep:
  method:
    Soft with three levels: {}
    Soft with Spatial Coordinate Coding: {transform: {xy: 0.5, scale: 255}, pooling.pyramid: [1]}
    Soft with four levels: {pooling.pyramid: [1, 2, 4, 8]}
    Sparse with four levels:
      coding: {kind: sparse}
      pooling: {kind: max, pyramid: [1, 2, 4, 8]}
      classifier: {kind: svm, kernel: linear}
report:
  metric: map
  published:
    Soft with four levels: 49.4
    Sparse with four levels: 48.7
