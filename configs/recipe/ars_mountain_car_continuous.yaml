choose: {policy: mlp}
steps: 3_000_000
algo:
  name: ars
  directions: 128
  top: 32
  sigma: 0.2
policy:
  mlp: {hidden: [16]}
optim:
  sgd: {lr: 0.2}
