# Liu, Wang and Liu (2011), Table 4: mix-order against max pooling on 11 classes of Caltech-101.
# The paper weights the nine orders by MKL. The second arm simply concatenates them.
# It gives no norm for the weights, so 4 is our choice.
extends: liu2011/caltech101
dataset:
  name: Caltech-11
  classes: [BACKGROUND_Google, Faces, Faces_easy, Leopards, Motorbikes, airplanes, bonsai,
            car_side, chandelier, ketch, watch]
sweep:
  method:
    Max: {}
    Concatenated orders: {pooling.kind: mix_order, pooling.orders: 9}
    MKL: {pooling.kind: mix_order, pooling.orders: 9, classifier: {combine: mkl, mkl_norm: 4}}
report:
  published:
    Max: 90.87 ± 1.46
    MKL: 90.47 ± 0.46
