defaults:
  - /rlrun_env_task@_here_
  - _self_
  # For ARS too: a linear controller needs a swing too many.
  - override /policy@_global_.policy: mlp
  - override /optim@_global_.optim: adamw
  - override /schedule@_global_.schedule: cosine

name: mountain_car
target: rlrun.envs.mountain_car:MountainCar
