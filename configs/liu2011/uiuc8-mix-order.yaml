# Liu, Wang and Liu (2011), Table 4: mix-order against max pooling on UIUC 8-Sport.
# The paper weights the nine orders by MKL. The second arm simply concatenates them.
# It gives no norm for the weights, so 4 is our choice.
extends: liu2011/uiuc8
sweep:
  method:
    Max: {}
    Concatenated orders: {pooling.kind: mix_order, pooling.orders: 9}
    MKL: {pooling.kind: mix_order, pooling.orders: 9, classifier: {combine: mkl, mkl_norm: 4}}
report:
  published:
    Max: 82.29 ± 1.84
    MKL: 84.56 ± 1.5
