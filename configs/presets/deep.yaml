# The best accuracy on photos: the tokens of a frozen DINOv2.
# They are coded by localized soft assignment, and also pooled as they are. It needs the extra
# "deep", and downloads 88 MB once.
dataset: {max_side: 448, copies: together}
descriptor: {kind: network, model: facebook/dinov2-small, side: 224, precision: auto}
codebook: {size: 1000, sample: 50000, steps: 6, shrink: true, fit_on: auto}
coding: {kind: soft, neighbors: 5, sigma: auto}
pooling: {kind: max, pyramid: [1]}
channels:
  - name: words
  - {name: late_words, descriptor.layer: 9}
  - {name: class, descriptor.tokens: class, codebook.kind: none, pooling.kind: average}
  - {name: last, codebook.kind: none}
  - {name: late, descriptor.layer: 9, codebook.kind: none}
  - {name: middle, descriptor.layer: 6, codebook.kind: none}
  - name: texture
    descriptor.layer: 6
    transform: {pca: 320, whiten: true}
    codebook.kind: none
    pooling.kind: average
classifier: {kind: kda, kernel: linear, combine: scaled, ridge: 0.1, kernel_items: 4000, class_weight: balanced, self_training: true}
