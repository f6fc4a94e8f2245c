"""Random numbers that are drawn ahead of the steps that read them."""

import torch
from torch import Tensor

from rlrun.seeds import Stream, derive_seed


def seeded_generator(device: torch.device | str, *path: int | str) -> torch.Generator:
    """A generator for the stream at `path` that can fill tensors on `device`."""
    is_cuda = torch.device(device).type == "cuda"
    return torch.Generator(device if is_cuda else "cpu").manual_seed(derive_seed(*path))


class Noise:
    """Named tables of draws, with a row for each of the next `steps` steps.

    A step only reads its row, so every engine sees the same numbers and no checkpoint needs a
    generator's state. Each table has a stream of its own: adding a consumer, such as latency,
    leaves the other draws as they were. Runs of `repeat` neighbouring envs share their draws.
    """

    def __init__(self, num_envs: int, steps: int, device: torch.device, repeat: int = 1) -> None:
        self.num_envs = num_envs
        self.steps = steps
        self.device = device
        self.repeat = repeat
        self.stream: Stream = ()
        self.row = torch.zeros(1, dtype=torch.long, device=device)
        self._tables: dict[tuple[str, str], Tensor] = {}

    def draw(self, *stream: int | str) -> "Noise":
        """Refill every table from `stream` and go back to the first row."""
        self.stream = stream
        self.row.zero_()
        for (name, kind), table in self._tables.items():
            self._fill(table, name, kind)
        return self

    def advance(self) -> None:
        self.row += 1

    def uniform(self, name: str, width: int) -> Tensor:
        """This step's draws from [0, 1), as [envs, width]."""
        return self._read(name, "uniform", width)

    def normal(self, name: str, width: int) -> Tensor:
        """This step's standard normal draws, as [envs, width]."""
        return self._read(name, "normal", width)

    def env_seeds(self) -> list[int]:
        """A seed per env, for simulators that draw their own numbers."""
        return [derive_seed(*self.stream, env // self.repeat) for env in range(self.num_envs)]

    def _read(self, name: str, kind: str, width: int) -> Tensor:
        table = self._tables.get((name, kind))
        if table is None:
            with torch.inference_mode(False):  # or it could not be refilled outside of a step
                table = torch.empty(self.steps, width, self.num_envs, device=self.device)
            self._fill(table, name, kind)
            self._tables[name, kind] = table
        # Envs are stored last so that compiled code vectorizes over them.
        return table.index_select(0, self.row)[0].T

    def _fill(self, table: Tensor, name: str, kind: str) -> None:
        generator = seeded_generator(self.device, *self.stream, name, kind)
        sample = torch.rand if kind == "uniform" else torch.randn
        if self.repeat == 1:
            sample(table.shape, generator=generator, out=table)
            return
        shape = (*table.shape[:2], -(-self.num_envs // self.repeat))
        distinct = sample(shape, generator=generator, device=self.device)
        table.copy_(distinct.repeat_interleave(self.repeat, dim=2)[..., : self.num_envs])
