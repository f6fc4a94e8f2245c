"""Runs a policy in an environment: the loop that PPO, ARS and evaluation all use."""
