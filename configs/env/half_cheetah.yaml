defaults:
  - /rlrun_env_task@_here_
  - _self_

name: half_cheetah
target: rlrun.envs.locomotion:HalfCheetah
