# Liu, Wang and Liu (2011), Figure 4: accuracy against the number of neighbors on Scene-15.
extends: liu2011/scene15
sweep:
  coding.neighbors: [1, 2, 5, 10, 20, 40, 100, all]
report:
  published:
    coding.neighbors=5: 82.70 ± 0.39
