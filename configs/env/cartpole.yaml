defaults:
  - /rlrun_env_task@_here_
  - _self_

name: cartpole
target: rlrun.envs.cartpole:CartPole
