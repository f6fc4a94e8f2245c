defaults:
  - /rlrun_env_task@_here_
  - _self_

name: quadrotor
target: rlrun.envs.quadrotor:Quadrotor
