steps: 1_000_000
algo:
  name: ars
  directions: 8
  top: 4
  sigma: 0.1
optim:
  sgd: {lr: 0.1}
