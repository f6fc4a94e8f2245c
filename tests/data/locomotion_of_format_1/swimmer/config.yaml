steps: 200
seed: 0
stop_at_return: null
device: cpu
compile: false
threads: 1
init_from: null
log_every: 0
episode_cap: 10000
algo:
  name: ars
  directions: 2
  top: null
  episodes: 1
  horizon: 25
  sigma: 0.05
  antithetic: true
  momentum: 0.0
  sampling: gaussian
  precision: 4.0
  lipschitz: false
  alive_bonus: 0.0
env:
  kind: mujoco
  name: swimmer
  id: Swimmer-v5
  workers: auto
policy:
  normalize_obs: true
  obs_history: 0
  action_history: 0
  name: linear
  bias: false
optim:
  lr: 0.02
  weight_decay: 0.0
  name: sgd
schedule:
  name: constant
latency:
  obs:
    lag: 0
    hold_prob: 1.0
    update_period: 0
    per_env: true
    per_env_phase: true
    sample_period: 0
    drop_prob: 0.0
    noise: 0.0
  action:
    lag: 0
    hold_prob: 1.0
    update_period: 0
    per_env: true
    per_env_phase: true
    sample_period: 0
    drop_prob: 0.0
    initial: null
  sensors: {}
randomize: {}
eval:
  episodes: 2
  every: 0
  video: false
checkpoint:
  every_seconds: 30.0
  keep: 3
