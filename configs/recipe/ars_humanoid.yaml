# The settings of Mania, Guy and Recht (2018).
untuned: true
steps: 250_000_000
algo:
  name: ars
  directions: 230
  top: 230
  sigma: 0.0075
  alive_bonus: 5.0
optim:
  sgd: {lr: 0.02}
