"""Tries an environment with random actions, to find what would waste a training run."""
