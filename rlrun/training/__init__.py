"""Trains one run: planning it, the loop, stopping safely and resuming."""
