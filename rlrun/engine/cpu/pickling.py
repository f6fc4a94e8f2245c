"""Pickles programs and schedules, whose operators' arguments plain pickle gets wrong."""

import copyreg
import pickle
import pkgutil
from pathlib import Path

import torch


def write_pickle(path: Path, value: object) -> None:
    with path.open("wb") as file:
        pickler = pickle.Pickler(file)
        # A memory format names no module, and pickle would take any that has imported torch.
        by_name = {torch.memory_format: lambda each: (pkgutil.resolve_name, (str(each),))}
        pickler.dispatch_table = copyreg.dispatch_table | by_name
        pickler.dump(value)
