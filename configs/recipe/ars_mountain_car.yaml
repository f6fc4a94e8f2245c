choose: {policy: mlp, optim: adamw, schedule: cosine}
steps: 8_000_000
algo:
  name: ars
  directions: 512
  sigma: 0.3
policy:
  mlp: {hidden: [16], activation: relu}
optim:
  adamw: {lr: 0.2}
