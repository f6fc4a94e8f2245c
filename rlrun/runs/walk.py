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
    """A folder that can be reached both directly and through a link gets its direct path."""
    tree, seen = Tree(), set()
    # Each folder comes with the real paths of the folders that the walk took to reach it.
    waiting: deque[tuple[Path, tuple[Path, ...]]] = deque([(root, ())] if root.is_dir() else [])
    while waiting:
        folder, ancestors = waiting.popleft()
        real = real_path(folder)
        if real in seen:
            continue
        # A link to a parent would bring in all the siblings of the folder that was asked for.
        if any(ancestor.is_relative_to(real) for ancestor in ancestors):
            tree.problems.append(f"{folder} is left out: its link leads back up, to {real}.")
            continue
        seen.add(real)
        names = tree.names[folder] = set()
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            tree.problems.append(f"{folder} is left out: {error.strerror}.")
            continue
        for entry in entries:
            # Unlike Path's methods, these return False where permission is denied.
            is_link = os.path.islink(entry)  # noqa: PTH114
            if os.path.isdir(entry):  # noqa: PTH112
                enqueue = waiting.append if is_link else waiting.appendleft  # links come last
                enqueue((entry, (*ancestors, real)))
            elif os.path.exists(entry):  # noqa: PTH110
                names.add(entry.name)
            elif is_link:
                tree.problems.append(f"{entry} is left out: its link leads nowhere.")
    return tree
