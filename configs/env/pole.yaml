defaults:
  - /rlrun_env_task@_here_
  - _self_

name: pole
target: rlrun.envs.pole:Pole
kwargs:
  pushes: false
  push_factor: 100
