# What `softbow demo` runs: the classic histogram of words, and three max-pooled codings.
# --data names a folder with train/<class> and test/<class>.
dataset: {name: demo}
descriptor: {kind: dense_sift, patch: 16, step: 8}
codebook: {kind: kmeans, size: 1000}
coding: {kind: soft, neighbors: 5, sigma: auto}
pooling: {kind: max, pyramid: [1]}
classifier: {kind: svm, kernel: linear, C: auto}
sweep:
  method:
    Histogram: {coding: {kind: hard}, pooling.kind: average}
    Hard: {coding: {kind: hard}}
    Soft: {coding.neighbors: all}
    Localized soft: {}
report: {baseline: Histogram}
