"""Gymnasium environments. Its worker processes import parts of this, and need no torch."""
