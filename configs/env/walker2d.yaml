defaults:
  - /rlrun_env_task@_here_
  - _self_

name: walker2d
target: rlrun.envs.locomotion:Walker2d
