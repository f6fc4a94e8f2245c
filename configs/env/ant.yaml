# Its observation holds contact forces, which mujoco.batch does not compute, so it runs in the pool.
defaults:
  - /rlrun_env_gym@_here_
  - _self_

name: ant
id: Ant-v5
