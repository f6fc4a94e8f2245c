# @package _global_
# No lag, a fixed lag and a range. Follow it with rlrun margin on the sweep's folder.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(5)
      latency.obs.lag: 0,4,0..4
