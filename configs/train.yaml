# The default values come from rlrun/config; `rlrun train --cfg job` shows them.
defaults:
  - rlrun_defaults
  - policy: mlp
  - optim: adamw
  - schedule: cosine
  - algo: ppo
  - env: pole
  - optional recipe: ${algo}_${env}
  - rlrun_tuned  # the values of the recipe that suit the choices above
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${algo.name}_${env.name}_${unique:}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep_${unique:}
    subdir: ${hydra.job.override_dirname}  # rlrun shortens this to what differs between the jobs
  help:
    template: |
      Train a policy.

      Usage: rlrun train [OVERRIDES] [FLAGS]

        rlrun train algo=ars env=cartpole
        rlrun train env=gym env.id=CartPole-v1 steps=2e5 optim.lr=1e-3
        rlrun train -m seed=0,1,2 optim=adamw,lamb

      Choose from these groups with group=option:

      $APP_CONFIG_GROUPS
      Change any of these values with key=value:

      $CONFIG
      `rlrun train --hydra-help` lists the flags.
