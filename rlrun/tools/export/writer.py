"""Exports a trained policy. Nothing is written unless the file has been shown to match."""

import io
from importlib import metadata
from pathlib import Path

import numpy as np

from rlrun.core.files import write_atomically
from rlrun.policy import Policy
from rlrun.tools.export.graph import Deployed, to_onnx
from rlrun.tools.export.verify import TOLERANCE, Proof, verify
from rlrun.tools.trained import Trained


def vectors_path(model: Path) -> Path:
    return model.with_suffix(".vectors.npz")


def export_policy(trained: Trained, path: Path) -> Proof:
    deployed = Deployed(Policy.from_stored(trained.policy.stored()))  # a copy on the CPU
    review = trained.simulator.review()
    facts = {
        "wrappers": review.wrappers,
        "wrappers_with_unsaved_state": review.unsaved,
        "control_period_seconds": trained.simulator.spec.dt,
        "trained_latency": trained.config.latency.model_dump(mode="json"),
        "samples": trained.policy.samples,
        "trained_steps": trained.step,
        "tolerance": TOLERANCE,
        "rlrun_version": metadata.version("rlrun"),
    }
    model = to_onnx(deployed, facts)
    proof = verify(model, deployed, trained)
    archive = io.BytesIO()
    stacked = {name: np.stack([step[name] for step in proof.vectors]) for name in proof.vectors[0]}
    if trained.policy.samples:
        stacked["first_state"] = np.asarray(proof.first_state)
    np.savez_compressed(archive, allow_pickle=False, **stacked)
    write_atomically(vectors_path(path), archive.getbuffer())
    write_atomically(path, model)
    return proof
