# Liu, Wang and Liu (2011), Figure 3: accuracy against beta on Scene-15.
extends: liu2011/scene15
sweep:
  method:
    Localized soft: {}
    Soft: {coding.neighbors: all}
  coding.beta: [0, 5, 10, 20, 30, 45, 60, 100]
report:
  rows: coding.beta
  columns: method
  published:
    Localized soft, coding.beta=10: 82.70 ± 0.39
