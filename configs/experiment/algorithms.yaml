# @package _global_
# PPO against ARS.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(5)
      algo: ppo,ars
