defaults:
  - /rlrun_env_task@_here_
  - _self_
  - override /policy@_global_.policy: mlp  # for ARS too: no linear controller both swings up and balances

name: pendulum
target: rlrun.envs.pendulum:Pendulum
