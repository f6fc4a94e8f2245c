defaults:
  - /rlrun_env_mujoco@_here_
  - _self_

name: walker2d
id: Walker2d-v5
