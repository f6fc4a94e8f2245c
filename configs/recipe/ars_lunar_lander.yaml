steps: 1_000_000
algo:
  name: ars
  directions: 16
  top: 8
  sigma: 0.1
  horizon: 400
optim:
  sgd: {lr: 0.1}
