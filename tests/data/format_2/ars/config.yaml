steps: 200
seed: 0
stop_at_return: null
stop_at_metric: null
device: cpu
compile: false
backend: auto
precision: float32
threads: 1
init_from: null
init_critic: auto
init_noise: auto
loggers: []
callbacks: []
log_every: 0
episode_cap: auto
algo:
  name: ars
  directions: 4
  top: null
  episodes: 1
  horizon: null
  sigma: 0.05
  antithetic: true
  momentum: 0.0
  sampling: gaussian
  precision: 4.0
  lipschitz: false
  alive_bonus: 0.0
env:
  ramp: {}
  ramp_fraction: 1.0
  draw: {}
  action_mask: true
  kind: task
  name: pole
  target: rlrun.envs.pole:Pole
  kwargs:
    pushes: false
    push_factor: 100
  dt: null
  physics: auto
  workers: auto
  max_contacts: auto
  push_interval: 3.0
  substep_lag: true
policy:
  normalize_obs: true
  obs_history: 0
  action_history: 2
  distribution: gaussian
  name: linear
  bias: false
optim:
  lr: 0.1
  weight_decay: 0.0
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-07
  name: lamb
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
    bias: 0.0
  action:
    lag: 150ms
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
  episodes: 4
  every: 0
  metric: return
  goal: max
  sample: false
  video: false
checkpoint:
  every_seconds: 30.0
  keep: 3
