"""Finds files below a folder, through symbolic links too, and each only once."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Tree:
    names: dict[Path, set[str]] = field(default_factory=dict)  # of the files in each folder
    problems: list[str] = field(default_factory=list)  # about what could not be looked into

    def files(self, name: str) -> list[Path]:
        return sorted(folder / name for folder, names in self.names.items() if name in names)


def real_path(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links before Python 3.13."""
    return Path(os.path.realpath(path))


def walk(root: Path) -> Tree:
    """A folder that can be reached both with and without a link goes by the name without."""
    tree, seen = Tree(), set()
    # Each folder comes with the real places of those that led to it.
    waiting: deque[tuple[Path, tuple[Path, ...]]] = deque([(root, ())] if root.is_dir() else [])
    while waiting:
        folder, above = waiting.popleft()
        place = real_path(folder)
        if place in seen:
            continue
        # Such a link would bring in everything that lies beside the folder that was asked for.
        if any(passed.is_relative_to(place) for passed in above):
            tree.problems.append(f"{folder} is left out: its link leads back up, to {place}.")
            continue
        seen.add(place)
        names = tree.names[folder] = set()
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            tree.problems.append(f"{folder} is left out: {error.strerror}.")
            continue
        for entry in entries:
            # Unlike Path's methods, these take a missing permission for a no.
            is_link = os.path.islink(entry)  # noqa: PTH114
            if os.path.isdir(entry):  # noqa: PTH112
                (waiting.append if is_link else waiting.appendleft)((entry, (*above, place)))
            elif os.path.exists(entry):  # noqa: PTH110
                names.add(entry.name)
            elif is_link:
                tree.problems.append(f"{entry} is left out: its link leads nowhere.")
    return tree
