"""Measures how much latency, noise and model error a policy survives."""
