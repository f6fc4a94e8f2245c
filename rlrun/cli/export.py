"""`rlrun export`."""

from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.common import (
    CheckpointOption,
    JsonOption,
    RunArgument,
    keeping_stdout_clean,
    print_json,
    writing,
)
from rlrun.core.imports import require
from rlrun.errors import UsageError
from rlrun.terminal.console import say, warn


def export(
    run: RunArgument,
    sample: Annotated[
        bool | None,
        typer.Option(help="Whether it samples its actions. By default as it was scored."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="By default policy.onnx in the run's folder.")
    ] = None,
    checkpoint: CheckpointOption = "best",
    as_json: JsonOption = False,
) -> None:
    """Write the whole controller as one ONNX file, and prove that it matches the policy."""
    require("export", "onnx", "onnxscript", "onnxruntime")
    path = out or (run.with_suffix(".onnx") if run.is_file() else run / "policy.onnx")
    if path.suffix != ".onnx":
        raise UsageError(f"--out {path} must end in .onnx.")
    with keeping_stdout_clean():
        from rlrun.tools.export.writer import export_policy, vectors_path
        from rlrun.tools.trained import open_trained

        overrides = [] if sample is None else [f"eval.sample={sample}"]
        with open_trained(run, checkpoint, overrides, warn) as trained, writing(path):
            proof = export_policy(trained, path)
            wrappers = trained.simulator.review().wrappers
    if as_json:
        files = {"file": str(path), "test_vectors": str(vectors_path(path))}
        figures = {
            key: value for key, value in vars(proof).items() if isinstance(value, int | float)
        }
        print_json(files | figures | {"wrappers": wrappers, "samples": trained.policy.samples})
        return
    ties = f", and {proof.ties} ties between discrete actions" if proof.ties else ""
    say(f"Wrote {path} ({path.stat().st_size / 1000:,.0f} kB) and {vectors_path(path).name}.")
    say(
        f"It matches the policy in ONNX Runtime over {proof.steps:,} steps with {proof.resets} "
        f"episode starts. The largest difference is {proof.largest_error:.1e}{ties}."
    )
    say(
        f"One call takes {proof.median_seconds * 1e6:,.0f} µs (median) and "
        f"{proof.p99_seconds * 1e6:,.0f} µs (p99) on one thread of this machine."
    )
    if trained.policy.samples:
        say("It samples its actions, from a generator in its state. --no-sample leaves that out.")
    if wrappers:
        say("These wrappers are not in the file. The robot must apply them, innermost first:")
    for wrapper in wrappers:
        arguments = ", ".join(f"{name}={value!r}" for name, value in wrapper["kwargs"].items())
        origin = ", which gymnasium.make adds" if wrapper["registered"] else ""
        say(f"  {wrapper['target']}({arguments}){origin}")
