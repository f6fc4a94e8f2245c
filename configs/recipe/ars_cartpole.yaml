steps: 400_000
algo:
  name: ars
  directions: 64
  top: 16
  sigma: 0.3
optim:
  sgd: {lr: 0.3}
  adamw: {lr: 0.1}
