defaults:
  - /rlrun_env_task@_here_
  - _self_

name: mountain_car
target: rlrun.envs.mountain_car:MountainCar
