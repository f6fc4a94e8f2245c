steps: 64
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
  name: ppo
  num_envs: 2
  rollout_steps: 16
  epochs: 8
  minibatches: 2
  gamma: 0.99
  gae_lambda: 0.95
  clip_ratio: 0.2
  clip_value: null
  max_grad_norm: 1.0
  value_coef: 0.5
  entropy_coef: 0.0
  symmetry_coef: 1.0
  target_kl: null
  scale_rewards: true
  initial_std: 0.6
  noise_correlation: 0.0
  privileged_critic: true
  sequence_steps: 16
env:
  ramp: {}
  ramp_fraction: 1.0
  draw: {}
  action_mask: true
  kind: gym
  name: gym
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  train_wrappers: []
  critic_obs: []
  ignored_obs: []
  small_images: false
  single: false
  seed_once: false
  workers: 0
  timeout: 120.0
  dt: null
policy:
  normalize_obs: true
  obs_history: 2
  action_history: 4
  distribution: gaussian
  hidden:
  - 4
  activation: tanh
  name: mlp
optim:
  lr: 0.002
  weight_decay: 0.0
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-07
  name: adamw
schedule:
  warmup_fraction: 0.02
  min_lr_ratio: 0.1
  warmup_steps: null
  lr_decay_steps: null
  name: cosine
latency:
  obs:
    lag: 0..2
    hold_prob: 1.0
    update_period: 0
    per_env: true
    per_env_phase: true
    sample_period: 0
    drop_prob: 0.0
    noise: 0.0
    bias: 0.0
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
  episodes: 4
  every: 0
  metric: return
  goal: max
  sample: auto
  video: false
checkpoint:
  every_seconds: 30.0
  keep: 3
