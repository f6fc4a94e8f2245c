"""A quadruped that follows velocity commands."""

from .task import Quadruped

__all__ = ["Quadruped"]
