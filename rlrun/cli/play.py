"""`rlrun play`."""

import contextlib
import itertools
from typing import Annotated

import typer

from rlrun.cli.common import CheckpointOption, Overrides, RunArgument, quoted, stoppable
from rlrun.core import formats
from rlrun.terminal.console import say, warn


def play(
    run: RunArgument,
    overrides: Overrides = None,
    checkpoint: CheckpointOption = "best",
    episodes: Annotated[
        int | None, typer.Option(min=1, help="By default, until the window is closed.")
    ] = None,
) -> None:
    """Watch a policy live in MuJoCo's viewer."""
    with stoppable():
        from rlrun.tools.play import play_episodes
        from rlrun.tools.trained import open_trained

        instead = f"rlrun eval {quoted(run)} --video policy.mp4"
        with (
            open_trained(run, checkpoint, ["device=cpu", *(overrides or ())], warn) as trained,
            contextlib.closing(play_episodes(trained, instead)) as scores,
        ):
            for score in itertools.islice(scores, episodes):
                ending = "Terminated" if score.is_terminated[0] else "Ended"
                say(f"{ending} after {score.lengths[0]:,} steps, with {formats.score(score.mean)}.")
