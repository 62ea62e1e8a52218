"""Charts of a run, drawn with Matplotlib."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from agent_service.runs.run import Run
from agent_service.viz.grids import FINAL_CELLS, MOVES, Map

BLUE, INK = "#2f6fde", "#39424e"
_MOST_ARROWS, _MOST_NUMBERS = 64, 12  # cells along a side


def new_chart(title: str, size: tuple[float, float] = (7, 4)) -> tuple[Figure, Axes]:
    figure = Figure(size, 120, layout="constrained")
    return figure, _titled(figure.subplots(), title)


def _titled(axes: Axes, title: str) -> Axes:
    axes.set_title(title, loc="left", color=INK, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def draw_curve(run: Run, path: Path) -> None:
    figure, axes = new_chart("")
    plot_curve(run, axes)
    figure.savefig(path)


def plot_curve(run: Run, axes: Axes | None) -> Axes:
    if axes is None:
        from matplotlib import pyplot  # it starts a window system, if there is one

        axes = pyplot.figure(figsize=(7, 4), layout="constrained").subplots()
    _titled(axes, f"{run.environment}: {run.settings.algorithm} while exploring")
    curve = np.array(run.curve)
    episodic = np.isfinite(curve[2]).sum() > 5 and run.settings.objective != "average"
    steps, values = curve[0], curve[2 if episodic else 3]
    axes.plot(steps[np.isfinite(values)], values[np.isfinite(values)], color=BLUE)
    if (final := run.score.get("mean_return" if episodic else "mean_reward")) is not None:
        label = f"final policy: {final:.4g}"
        axes.axhline(final, color=INK, linestyle="--", linewidth=1, label=label)
        axes.legend(frameon=False, loc="lower right")
    axes.set(xlabel="steps", ylabel="return an episode" if episodic else "reward a step")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    return axes


def draw_values(run: Run, grid: Map, path: Path) -> None:
    height, width = grid.cells.shape
    shape = 7, min(max(6 * height / width, 2), 8) + 0.5
    figure, axes = new_chart(f"{run.environment}: learned values and policy", shape)
    axes.set_facecolor(INK)
    shown = axes.imshow(grid.values, cmap="viridis", interpolation="nearest")
    figure.colorbar(shown, label="value", shrink=0.8)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    if (side := max(height, width)) <= _MOST_ARROWS:
        _label(axes, grid, side)
    figure.savefig(path)


def _label(axes: Axes, grid: Map, side: int) -> None:
    low, high = np.nanmin(grid.values), np.nanmax(grid.values)
    numbered = side <= _MOST_NUMBERS
    for y, x in np.argwhere(grid.cells != "#").tolist():
        cell, value = grid.cells[y, x], grid.values[y, x]
        colour = "black" if value > low + 0.6 * (high - low) else "white"
        write = partial(axes.text, ha="center", va="center", color=colour)
        if cell in FINAL_CELLS:
            write(x, y, cell, size=min(20, 300 / side), weight="bold")
            continue
        write(x, y - 0.1 * numbered, MOVES.get(grid.moves[y, x], ""), size=min(24, 300 / side))
        if numbered:
            text = f"{cell} {value:.3g}" if cell in "SW" else f"{value:.3g}"
            write(x, y + 0.3, text, size=min(10, 85 / side))
