"""Reads a task's symmetry off its `mirror_image`, by showing it one value at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from rlrun.core.actions import ActionLayout
from rlrun.core.observations import VECTOR, ObservationLayout
from rlrun.core.symmetry import Mirror, Reflection
from rlrun.errors import UsageError
from rlrun.sim.task.checks import Checks
from rlrun.sim.task.interface import Task

_TOLERANCE = 1e-3


def find_mirror(
    task: Task, observations: ObservationLayout, actions: ActionLayout
) -> Mirror | None:
    width = observations.width + actions.width
    # Zero, each unit vector, and two points that show whether it is linear on both sides of zero.
    mixed = torch.arange(2.0, width + 2).sqrt()
    probes = torch.cat([torch.zeros(1, width), torch.eye(width), mixed[None], -mixed[None]])
    checks = Checks(task, len(probes))
    name, leaves = checks.name("mirror_image"), observations.space.leaves + actions.space.leaves
    if any(leaf.kind != "real" for leaf in actions.space.leaves) or any(
        leaf.kind in ("image", "categorical") for leaf in leaves
    ):
        raise UsageError(
            f"{name} needs continuous actions, and no images or categories to observe."
        )

    vectors, choices = probes.clone().split([observations.width, actions.width], 1)
    image = task.mirror_image(
        observations.space.join(observations.decode({VECTOR: vectors})),
        actions.space.join(actions.decode(actions.centre + actions.half_range * choices)),
    )
    if image is None:
        return None
    if not (isinstance(image, tuple) and len(image) == 2):
        raise UsageError(f"{name} must return (observation, action).")
    seen = observations.encode(checks.parts(image[0], observations.space, "mirror_image"))[VECTOR]
    parts = checks.parts(image[1], actions.space, "mirror_image")
    chosen = torch.cat([part.reshape(len(probes), -1) for part in parts], 1)
    images = torch.cat([seen, (chosen - actions.centre) / actions.half_range], 1).double()

    def describe(column: int) -> str:
        is_seen = column < observations.width
        return (
            observations.describe_column(column)
            if is_seen
            else f"action[{column - observations.width}]"
        )

    sources, signs, offsets = _reflection(probes.double(), images, name, describe)
    cut = observations.width
    if max(sources[:cut]) >= cut:
        raise UsageError(f"{name} mixes the observation and the action. Mirror each by itself.")
    return Mirror(
        Reflection(sources[:cut], signs[:cut], offsets[:cut]),
        Reflection(tuple(source - cut for source in sources[cut:]), signs[cut:], offsets[cut:]),
    )


def _reflection(
    probes: Tensor, images: Tensor, name: str, describe: Callable[[int], str]
) -> Reflection:
    offsets = images[0]
    responses = images[1:-2] - offsets
    sources = responses.abs().argmax(0)
    signs = responses.gather(0, sources[None])[0].sign()

    def reflected(values: Tensor) -> Tensor:
        return signs * values[:, sources] + offsets

    for problem, errors in (
        (
            "must only swap values and flip their signs, within like ranges",
            reflected(probes) - images,
        ),
        ("must undo itself when it is applied twice", reflected(images) - probes),
    ):
        is_wrong = ~(errors.abs().amax(0) < _TOLERANCE)
        if is_wrong.any():
            raise UsageError(
                f"{name} {problem}, but not so for {describe(int(is_wrong.nonzero()[0]))}."
            )
    return Reflection(tuple(sources.tolist()), tuple(signs.tolist()), tuple(offsets.tolist()))
