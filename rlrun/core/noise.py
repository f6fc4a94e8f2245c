"""Random numbers that are drawn ahead of the steps that read them."""

import math

import torch
from torch import Tensor

from rlrun.core.seeds import Stream, derive_seed
from rlrun.core.tensors import lasting_zeros

# Each try is accepted with a chance of 95% or more, so all fail less than once in 60 million draws.
_GAMMA_TRIES = 6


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
        return self.read(name, "uniform", width)

    def normal(self, name: str, width: int) -> Tensor:
        """This step's standard normal draws, as [envs, width]."""
        return self.read(name, "normal", width)

    def env_seeds(self) -> list[int]:
        """A seed per env, for simulators that draw their own numbers."""
        return [derive_seed(*self.stream, env // self.repeat) for env in range(self.num_envs)]

    def read(self, name: str, kind: str, width: int) -> Tensor:
        table = self._tables.get((name, kind))
        if table is None:
            table = lasting_zeros(torch.zeros(width, self.num_envs, device=self.device), self.steps)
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


class Random:
    """A step's source of random numbers. Each draw is [envs], or [envs, *shape]."""

    def __init__(self, noise: Noise, name: str) -> None:
        self._noise = noise
        self._name = name
        self._draws = 0

    def uniform(
        self, low: float | Tensor = 0.0, high: float | Tensor = 1.0, shape: tuple[int, ...] = ()
    ) -> Tensor:
        return low + (high - low) * self.standard("uniform", shape)

    def normal(self, std: float | Tensor = 1.0, shape: tuple[int, ...] = ()) -> Tensor:
        return std * self.standard("normal", shape)

    def gamma(self, concentration: Tensor) -> Tensor:
        """Gamma draws of scale 1, shaped like `concentration`, by Marsaglia and Tsang's method."""
        shape = concentration.shape[1:]
        # The method needs a concentration of 1 or more. So it is raised by 1, and that is undone.
        d = concentration[..., None] + 2 / 3
        normal = self.standard("normal", (*shape, _GAMMA_TRIES))
        cube = (1 + normal / (9 * d).sqrt()).clamp(min=0) ** 3
        bound = normal**2 / 2 + d * (1 - cube + cube.log())
        is_accepted = self.standard("uniform", (*shape, _GAMMA_TRIES)).log() < bound
        first = is_accepted.float().argmax(-1, keepdim=True)
        raised = (d * torch.where(is_accepted, cube, 1.0)).gather(-1, first).squeeze(-1)
        return raised * (1 - self.standard("uniform", shape)) ** (1 / concentration)

    def standard(self, kind: str, shape: tuple[int, ...]) -> Tensor:
        """Draws that are "uniform" in [0, 1), or standard "normal"."""
        values = self._noise.read(self._next_table(kind), kind, math.prod(shape))
        return values.reshape(-1, *shape)

    def _next_table(self, kind: str) -> str:
        self._draws += 1
        return f"{self._name}/{self._draws}"
