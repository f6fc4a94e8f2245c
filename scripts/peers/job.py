"""What a peer is asked to do, and how its speed is taken."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    env_id: str
    envs: int  # for ARS, twice the directions
    rollout_steps: int = 0
    minibatches: int = 4
    epochs: int = 4
    hidden: tuple[int, ...] = (64, 64)
    activation: str = "tanh"
    network: str = "mlp"  # mlp, gru or cnn
    device: str = "cpu"
    threads: int = 1
    seconds: float = 2.0
    seed: int = 0
    path: str = ""  # of a saved model


def steady_speed(iterate: Callable[[], int], seconds: float) -> float:
    """Steps per second over whole iterations, after one that compiles and warms up."""
    iterate()
    steps, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        steps += iterate()
    return steps / elapsed
