"""The samples that one call of a loss sees."""

from collections.abc import Callable, Iterator, Mapping

from torch import Tensor

from rlrun.core.tensors import Tensors


class Minibatch(Mapping[str, Tensor]):
    """Each value has a row per sample, and is gathered from `data` only if the loss reads it.

    The samples form sequences, which are one step long unless the policy is recurrent. `rows` is
    [steps, sequences], and indexes the flattened [steps, envs] of `data`.
    """

    def __init__(self, data: Mapping[str, Tensor], rows: Tensor) -> None:
        self._data, self.rows = data, rows
        self._flat_rows = rows.flatten()
        self._picked: Tensors = {}

    def __getitem__(self, key: str) -> Tensor:
        if key not in self._data:
            raise KeyError(f"the batch has no {key}, only {', '.join(sorted(self._data))}")
        if key not in self._picked:
            self._picked[key] = self._data[key].flatten(0, 1).index_select(0, self._flat_rows)
        return self._picked[key]

    def recurrence(self, key: str) -> tuple[Tensor | None, Tensor | None]:
        """Each sequence's first recurrent state, and where episodes end. None without a state."""
        if key not in self._data:
            return None, None
        done = (self["terminated"] | self["truncated"]).view_as(self.rows)
        return self._data[key].flatten(0, 1)[self.rows[0]], done

    def __contains__(self, key: object) -> bool:
        return key in self._data

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)


# From named weights and a minibatch: the loss, and diagnostics by their tags. Each of these is a
# value for every sample, or one for the whole minibatch.
Loss = Callable[[Tensors, Minibatch], tuple[Tensor, Tensors]]
