import dataclasses

import numpy as np
import torch
from gymnasium.spaces import Box

from rlrun.core.actions import ActionLayout
from rlrun.core.spaces import Space


def test_a_clip_limits_actions_without_scaling_them_and_is_stored():
    free = Space.of(Box(-np.inf, np.inf, (3,)), "action")
    clipped = Space((dataclasses.replace(free.leaves[0], clip=4.0),), None)
    action_layout = ActionLayout(Space.from_plain(clipped.plain()))
    assert action_layout.scale(torch.tensor([[-9, 0.5, 9]])).tolist() == [[-4, 0.5, 4]]
    assert clipped.matches(free, "action")  # as a policy from before the clip was stored has it
