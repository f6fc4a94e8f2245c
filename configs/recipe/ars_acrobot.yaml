steps: 5_000_000
algo:
  name: ars
  directions: 256
  top: 64
  sigma: 0.3
  horizon: 200
optim:
  sgd: {lr: 0.3}
