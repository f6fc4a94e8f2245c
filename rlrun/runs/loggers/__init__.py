"""Copies a run to W&B or MLflow, from a process of its own that follows the run's folder.

So whatever a logger's library does, or fails to do, training neither waits nor changes.
"""
