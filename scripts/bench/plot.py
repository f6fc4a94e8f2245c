"""The README's picture of the main workloads, drawn from the manual's table."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from rlrun.tools.figures import rendered, styled


def draw(rows: list[list[str]], file: Path) -> None:
    """A bar for each workload's ratio to its fastest peer."""
    bars = []
    for name, job, ours, _, ratios, _ in rows:
        ratio, peer = re.findall(r"([\d.]+)x ([^;]+)", ratios)[0]
        label = f"{float(ratio):.1f}x {peer}, at {re.split('[ ,]', ours)[0]} steps/s"
        bars.append((f"{name.strip('`')}: {job}", float(ratio), label))
    names, lengths, labels = zip(*bars, strict=True)
    with styled():
        figure = Figure(figsize=(8.5, 0.9 + 0.3 * len(bars)), layout="constrained")
        axes = figure.subplots()
        drawn = axes.barh(names, [length - 1 for length in lengths], 0.6, left=1, color="#2563eb")
        axes.bar_label(drawn, labels, padding=4)
        axes.set(xscale="log", xlim=(min(1, *lengths) * 0.9, 12 * max(lengths)))
        axes.set_xticks([1, 2, 4, 8, 16], ["1x", "2x", "4x", "8x", "16x"])
        axes.set_xlabel("rlrun's speed over that of the fastest peer, on two CPU cores")
        axes.minorticks_off()
        axes.grid(False)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.invert_yaxis()
        file.write_bytes(rendered(figure, file.suffix))
