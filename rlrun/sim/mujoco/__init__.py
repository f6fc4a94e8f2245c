"""Batched MuJoCo, and the physical parameters of any MuJoCo model."""
