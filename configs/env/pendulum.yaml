defaults:
  - /rlrun_env_task@_here_
  - _self_
  # For ARS too: no linear controller both swings up and balances.
  - override /policy@_global_.policy: mlp
  - override /optim@_global_.optim: adamw
  - override /schedule@_global_.schedule: cosine

name: pendulum
target: rlrun.envs.pendulum:Pendulum
