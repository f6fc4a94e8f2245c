"""The numbers that an env reports beside its reward, and their names."""

from collections.abc import Iterable, Mapping

REWARD, INFO = "reward/", "info/"
SUCCESS = "success"
SUCCESS_NAMES = ("is_success", "success")
# The return and length of the env's own episodes, where a wrapper hides them from training.
OWN_RETURN, OWN_LENGTH = "own return", "own length"
# Counts every episode, since an env may mention success only when there is one.
ENDED = "ended"

BLOW_UP = INFO + "blow_up"  # 1 for an episode that ended because its simulation did that
BLOW_UP_CAUSE = (
    "a speed or a control became huge or not finite. That ends the episode, and is counted in "
    f"{BLOW_UP}. Give the model a shorter timestep, softer servos or some armature."
)
MOST_TAGS = 100

# For each tag, the sum of its value over episodes, and their number.
Totals = dict[str, tuple[float, float]]


def add_totals(totals: Totals, more: Mapping[str, tuple[float, float]]) -> None:
    for tag, (total, count) in more.items():
        old_total, old_count = totals.get(tag, (0.0, 0.0))
        totals[tag] = (old_total + total, old_count + count)


def mean_values(totals: Totals, success_tag: str) -> dict[str, float]:
    """The mean of each value that some episode had."""
    means = {}
    successes, count = totals.get(SUCCESS, (0.0, 0.0))
    if SUCCESS in totals and (episodes := totals.get(ENDED, (0.0, count))[1]):
        means[success_tag] = successes / episodes
    return means | {tag: total / n for tag, (total, n) in totals.items() if n and is_shown(tag)}


def is_shown(tag: str) -> bool:
    """Whether it is logged under its own name."""
    return "/" in tag


def admit_tags(known: list[str], tags: Iterable[str]) -> None:
    """Add new tags while there is room. An env could make up names without end."""
    new = sorted(set(tags).difference(known))
    known += [tag for tag in new if not is_shown(tag)]
    room = MOST_TAGS - sum(map(is_shown, known))
    known += list(filter(is_shown, new))[:room]
