# @package _global_
# AdamW against LAMB.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(5)
      optim: adamw,lamb
