"""`rlrun eval`."""

from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.common import (
    CheckpointOption,
    JsonOption,
    Overrides,
    RunArgument,
    keeping_stdout_clean,
    print_json,
    writing,
)
from rlrun.core import formats
from rlrun.terminal.console import say, warn


def evaluate(
    run: RunArgument,
    overrides: Overrides = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="By default the run's own.")] = None,
    checkpoint: CheckpointOption = "best",
    video: Annotated[Path | None, typer.Option(help="Film one episode, as .mp4 or .gif.")] = None,
    selection_seeds: Annotated[
        bool, typer.Option("--selection-seeds", help="Play the episodes behind eval/return.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Score a policy, under its training conditions or under the overrides."""
    settings = [*(overrides or []), *([f"eval.episodes={episodes}"] if episodes else [])]
    with keeping_stdout_clean():
        from rlrun.rollout.video import check_video_path, film_to_file
        from rlrun.sim.mujoco.headless import choose_offscreen_renderer
        from rlrun.tools.trained import open_trained

        if video:
            check_video_path(video)
            choose_offscreen_renderer()
        with open_trained(run, checkpoint, settings, warn) as trained:
            if video:
                with writing(video):
                    film_to_file(trained.policy, trained.simulator, trained.config, video)
            score = trained.score("selection" if selection_seeds else "fresh")
        if score.cut_note:
            warn(score.cut_note)
    result = score.plain()
    if as_json:
        print_json(result | {"checkpoint": str(trained.checkpoint), "step": trained.step})
        return
    mean, std, low, high = (
        formats.score(result[f"return_{name}"]) for name in ("mean", "std", "min", "max")
    )
    say(f"{trained.checkpoint} (step {trained.step:,})")
    say(f"Return {mean} ± {std} over {result['episodes']} episodes, from {low} to {high}.")
    say(f"Episodes last {result['length_mean']:,.1f} steps on average.")
    if video:
        say(f"Video: {video}")
