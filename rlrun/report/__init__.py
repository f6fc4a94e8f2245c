"""Compares runs across seeds."""
