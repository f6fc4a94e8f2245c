"""A network of your own: a residual block with layer normalization."""

from torch import nn


class Residual(nn.Module):
    def __init__(self, inputs, outputs, width=64):
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.Tanh())
        self.last = nn.Linear(width, outputs)
        nn.init.zeros_(self.last.weight)  # so that it starts from the middle of its range

    def forward(self, x):
        x = self.first(x).tanh()
        return self.last(x + self.block(x))
