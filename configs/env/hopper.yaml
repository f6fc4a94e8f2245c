defaults:
  - /rlrun_env_mujoco@_here_
  - _self_

name: hopper
id: Hopper-v5
