"""Runs an exported file in ONNX Runtime beside the torch policy, over whole episodes."""

import contextlib
import copy
import time
from dataclasses import dataclass, field

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from rlrun.core.noise import Noise, Random
from rlrun.core.observations import Observations
from rlrun.errors import RunError
from rlrun.policy import Memory
from rlrun.rollout.conditions import build_env, episode_limit
from rlrun.sim.contract import Batch
from rlrun.tools.export.graph import RESET, STATE, Deployed
from rlrun.tools.trained import Trained

TOLERANCE = 1e-5

_ENVS = 4
_STEPS_AFTER_RESET = 50
_TRIES_TO_FLIP = 100
_MOST_VECTOR_BYTES = 8_000_000
_TIMED_CALLS = 2000
_MOST_SECONDS_TIMING = 1.0

Arrays = dict[str, np.ndarray]


@dataclass
class Proof:
    steps: int = 0
    resets: int = 0
    largest_error: float = 0.0  # as a share of max(1, |action|)
    ties: int = 0
    median_seconds: float = 0.0
    p99_seconds: float = 0.0
    first_state: np.ndarray | None = None  # of the first env
    # The first env's inputs, and the torch policy's actions, one entry per step.
    vectors: list[Arrays] = field(default_factory=list)


def verify(model: bytes, deployed: Deployed, trained: Trained) -> Proof:
    """Both get the same observations and carry their own state. Raises if their actions differ."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    envs = 1 if trained.simulator.spec.is_single else _ENVS
    comparison = _Comparison(session, deployed, envs)
    device = trained.resources.device(trained.config.device)
    env = build_env(
        trained.simulator, Batch(envs, device, is_scored=True), [trained.config.conditions]
    )
    noise, stream = Noise(envs, 1, device), (trained.config.seed, "export")
    limit = episode_limit(trained.config.episode_cap, env.spec)
    with contextlib.closing(env):
        obs = env.reset(noise.draw(*stream))
        starts = torch.ones(envs, dtype=torch.bool)
        ages, has_ended = torch.zeros(envs), torch.zeros_like(starts)
        step, last_step = 0, limit + _STEPS_AFTER_RESET
        while step < last_step:
            action = comparison.step({key: value.cpu() for key, value in obs.items()}, starts)
            transition = env.step(action.to(device), noise.draw(*stream, step))
            step, obs, ages = step + 1, transition.obs, ages + 1
            starts = transition.done.cpu() | (ages >= limit)
            ages[starts] = 0
            has_ended |= starts
            if has_ended.all():
                last_step = min(last_step, step + _STEPS_AFTER_RESET)
    _time_calls(session, deployed, comparison.proof)
    return comparison.proof


class _Comparison:
    def __init__(
        self, session: onnxruntime.InferenceSession, deployed: Deployed, envs: int
    ) -> None:
        self._envs = envs
        self._session, self._deployed, self._policy = session, deployed, deployed.policy
        self._weights = self._policy.deployed_weights()
        state = torch.zeros(envs, deployed.state_width)
        if self._policy.samples:  # both sides draw from the same seeds
            state[:, -1] = torch.arange(1, envs + 1)
        self._state = state.numpy().copy()
        self._memory, self._random = deployed.unpack(state)
        self._vector_bytes = 0
        self.proof = Proof(first_state=self._state[0].copy())

    def step(self, obs: Observations, starts: Tensor) -> Tensor:
        """Compare one step, and return the torch policy's action."""
        policy, deployed, proof = self._policy, self._deployed, self.proof
        obs = deployed.encode(parts := deployed.decode(obs))
        inputs = _named(list(deployed.inputs), parts) | {RESET: starts.numpy().copy()}
        *actions, self._state = self._session.run(None, inputs | {STATE: self._state})

        memory = policy.restarted(self._memory, obs, starts)
        random = copy.copy(self._random)
        action, self._memory = policy.forward(obs, memory, self._weights, self._random)
        expected = _named(deployed.action_names, policy.head.action_layout.decode(action))
        leaves = policy.head.action_layout.space.leaves
        for leaf, (name, ours), theirs in zip(leaves, expected.items(), actions, strict=True):
            error = float((np.abs(theirs - ours) / np.maximum(1, np.abs(ours))).max(initial=0))
            if leaf.kind == "real" and error <= TOLERANCE:
                proof.largest_error = max(proof.largest_error, error)
            elif (
                error and leaf.kind != "real" and self._is_tie(obs, memory, random, ours != theirs)
            ):
                # Either choice is right, but their histories would differ from here on.
                proof.ties += 1
                self._share_state()
            elif error:
                raise RunError(
                    f"The export does not match the policy, so no file was written. At step "
                    f"{proof.steps // self._envs}, {name} is {theirs.tolist()} "
                    f"in place of {ours.tolist()}."
                )
        if policy.feeds_back_actions and not policy.deploys_in_float64:
            # Without the plant, its rounding could grow, so each step starts from one state.
            self._share_state()
        proof.steps += self._envs
        proof.resets += int(starts.sum())
        if self._vector_bytes < _MOST_VECTOR_BYTES:
            proof.vectors.append(
                {name: rows[0].copy() for name, rows in (inputs | expected).items()}
            )
            self._vector_bytes += sum(array.nbytes for array in proof.vectors[-1].values())
        return action

    def _share_state(self) -> None:
        state = self._deployed.pack(torch.ones(self._envs), self._memory, self._random)
        self._state = state.numpy()

    def _is_tie(
        self, obs: Observations, memory: Memory, random: Random | None, differs: np.ndarray
    ) -> bool:
        """Whether, in each env that differs, an error within the tolerance can flip a choice."""
        policy, generator = self._policy, torch.Generator().manual_seed(0)
        outputs, _ = policy.outputs(self._weights, policy.inputs(obs, memory), memory)

        def choices(outputs: Tensor) -> Tensor:
            action = policy.head.action(policy.choice(outputs, copy.copy(random)))
            parts = policy.head.action_layout.decode(action)
            return torch.cat([x.reshape(self._envs, -1) for x in parts if x.dtype == torch.long], 1)

        exact, can_flip = choices(outputs), torch.zeros(self._envs, dtype=torch.bool)
        for _ in range(_TRIES_TO_FLIP):
            signs = torch.randn(outputs.shape, generator=generator).sign()
            errors = TOLERANCE * signs * outputs.abs().clamp(min=1)
            can_flip |= (choices(outputs + errors) != exact).any(1)
        return bool(can_flip.numpy()[differs.reshape(self._envs, -1).any(1)].all())


def _named(names: list[str], parts: list[Tensor]) -> Arrays:
    return {name: part.contiguous().numpy() for name, part in zip(names, parts, strict=True)}


def _time_calls(session: onnxruntime.InferenceSession, deployed: Deployed, proof: Proof) -> None:
    """One observation at a time on one thread, as a control loop would call it."""
    state = np.zeros((1, deployed.state_width), np.float32)
    seconds: list[float] = []
    deadline = time.perf_counter() + _MOST_SECONDS_TIMING
    while len(seconds) < _TIMED_CALLS and time.perf_counter() < deadline:
        vector = proof.vectors[len(seconds) % len(proof.vectors)]
        inputs = {name: vector[name][None] for name in (*deployed.inputs, RESET)}
        started = time.perf_counter()
        state = session.run(None, inputs | {STATE: state})[-1]
        seconds.append(time.perf_counter() - started)
    proof.median_seconds, proof.p99_seconds = map(float, np.percentile(seconds, [50, 99]))
