defaults:
  - /rlrun_env_task@_here_
  - _self_

name: hopper
target: rlrun.envs.locomotion:Hopper
