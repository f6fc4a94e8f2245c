defaults:
  - /rlrun_schedule_adaptive_kl@_here_
