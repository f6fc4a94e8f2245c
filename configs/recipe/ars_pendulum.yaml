# Smaller perturbations settle for spinning. The swing-up is over after 100 steps.
choose: {optim: adamw, schedule: cosine}
steps: 20_000_000
algo:
  name: ars
  directions: 256
  sigma: 0.5
  horizon: 100
policy:
  mlp: {hidden: [16]}
optim:
  adamw: {lr: 0.3}
