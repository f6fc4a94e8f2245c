choose: {policy: mlp, optim: adamw, schedule: cosine}
steps: 20_000_000
algo:
  name: ars
  directions: 256
  sigma: 0.3
  horizon: 200
policy:
  mlp: {hidden: [16]}
optim:
  adamw: {lr: 0.1}
