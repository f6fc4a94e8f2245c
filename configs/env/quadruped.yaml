# @package _global_
defaults:
  - /rlrun_env_task@env
  - _self_

env:
  name: quadruped
  target: rlrun.envs.quadruped:Quadruped

latency:
  obs: {lag: 0..20ms}
  action: {lag: 0..20ms}
  sensors:
    clock: {lag: 0}  # the controller makes these two itself
    command: {lag: 0}
    gravity: {noise: 0.02, bias: 0.01}
    gyro: {noise: 0.1, bias: 0.02}
    joint_pos: {noise: 0.005, bias: 0.01}
    joint_vel: {noise: 0.5}

randomize:
  friction: 0.6..1.4
  com: 0..0.02
  push: 0..0.6
  root: {mass: 0.9..1.25}
  each: {mass: 0.9..1.1, kp: 0.9..1.1, motor_strength: 0.9..1.1}
