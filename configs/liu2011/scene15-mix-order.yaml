# Liu, Wang and Liu (2011), Table 4: mix-order against max pooling on Scene-15.
# The paper weights the nine orders by MKL. The second arm simply concatenates them.
# It gives no norm for the weights, so 4 is our choice.
extends: liu2011/scene15
sweep:
  method:
    Max: {}
    Concatenated orders: {pooling.kind: mix_order, pooling.orders: 9}
    MKL: {pooling.kind: mix_order, pooling.orders: 9, classifier: {combine: mkl, mkl_norm: 4}}
report:
  published:
    Max: 82.70 ± 0.39
    MKL: 83.76 ± 0.59
