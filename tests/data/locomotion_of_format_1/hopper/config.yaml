steps: 96
seed: 0
stop_at_return: null
device: cpu
compile: false
threads: 1
init_from: null
log_every: 0
episode_cap: 10000
algo:
  name: ppo
  num_envs: 3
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
  target_kl: null
  scale_rewards: true
  initial_std: 0.6
  noise_correlation: 0.0
  privileged_critic: true
  sequence_steps: 16
env:
  kind: mujoco
  name: hopper
  id: Hopper-v5
  workers: auto
policy:
  normalize_obs: true
  obs_history: 0
  action_history: 1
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
    lag: 0
    hold_prob: 1.0
    update_period: 0
    per_env: true
    per_env_phase: true
    sample_period: 0
    drop_prob: 0.0
    noise: 0.0
  action:
    lag: 3ms
    hold_prob: 1.0
    update_period: 0
    per_env: true
    per_env_phase: true
    sample_period: 0
    drop_prob: 0.0
    initial: null
  sensors: {}
randomize:
  mass: 0.5..1.5
  motor_strength: 0.7..1.3
eval:
  episodes: 2
  every: 0
  video: false
checkpoint:
  every_seconds: 30.0
  keep: 3
