defaults:
  - /rlrun_env_task@_here_
  - _self_
  # For ARS too, whose recipe is tuned for it.
  - override /policy@_global_.policy: mlp

name: mountain_car_continuous
target: rlrun.envs.mountain_car:MountainCarContinuous
