"""`stepwire train gym:TASK --steps N` over gRPC, beside SBX and Stable-Baselines3 (SB3).

Seconds count learning and compiling, with JAX's cache cold, but not imports or scoring.
Stepwire's are those of its whole run, and its scores are of 100 fresh episodes. A peer stops once
it reaches the goal, or has taken five times as long, or eight minutes. Times are medians over the
seeds.
"""

import math
import os
from collections.abc import Mapping
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import agent_service
from benchmarks.harness import ROOT, Table, peer, stepwire
from stepwire.core.arrays import Floats

PICTURE = ROOT / "docs" / "images" / "networks.png"
COLOURS = {"Stepwire": "#2f6fde", "SBX": "#e07b18", "SB3": "#6b7480"}
PATIENCE, MOST_SECONDS = 5, 480  # times Stepwire's seconds; for a peer with a goal

Curves = dict[str, list[Floats]]
"""For each system and seed: rows of steps, seconds and score."""


class Task(NamedTuple):
    name: str
    steps: int
    seeds: int
    peer_seeds: Mapping[str, int]
    peer_steps: int = 0
    goal: float = math.inf
    """Without one, a peer takes all its steps."""


TASKS = [
    Task("gym:LunarLander-v3", 200_000, 5, {"SBX": 1, "SB3": 1}, 100_000),
    Task("gym:Pendulum-v1", 3000, 5, {"SBX": 3, "SB3": 1}, 8000, -165),
    Task("gym:Reacher-v5", 20_000, 5, {"SBX": 1, "SB3": 1}, 40_000, -5.5),
    Task("gym:HalfCheetah-v5", 100_000, 3, {"SBX": 1}, 100_000, 5000),
    Task("gym:Hopper-v5", 300_000, 3, {"SBX": 1}, 300_000, 2500),
    Task("benchmarks.envs:breakout", 1_000_000, 3, {}),
    # The defaults were not tuned on these.
    Task("gym:Acrobot-v1", 30_000, 1, {"SBX": 1}, 30_000),
    Task("gym:InvertedDoublePendulum-v5", 15_000, 1, {"SBX": 1}, 15_000),
    Task("gym:Walker2d-v5", 40_000, 1, {"SBX": 1}, 40_000),
]


def ours(task: Task, seed: int) -> Floats:
    """The last row is the run's own score, and the others are those that it took on the way."""
    with (
        TemporaryDirectory() as cache,
        patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=cache, PYTHONPATH=str(ROOT)),
    ):
        facts = stepwire(f"train {task.name} --steps {task.steps} --seed {seed} --episodes 100")
    on_the_way = np.transpose(agent_service.load_run(facts["run"]).metrics["score"])
    return np.vstack(
        [on_the_way[:-1], [facts["steps"], facts["seconds"], facts["score"]["mean_return"]]]
    )


def compare(task: Task) -> Curves:
    curves = {"Stepwire": [ours(task, seed) for seed in range(task.seeds)]}
    patience = min(PATIENCE * seconds(curves["Stepwire"]), MOST_SECONDS)
    most = patience if task.goal < math.inf else math.inf
    for library, seeds in task.peer_seeds.items():
        workload = library, task.name.removeprefix("gym:"), task.peer_steps
        trials = (peer("deep", *workload, n, task.goal, most, within="deep") for n in range(seeds))
        curves[library] = [np.array(trial[0]["curve"]) for trial in trials]
    return curves


def seconds(curves: list[Floats]) -> float:
    return median(curve[-1, 1] for curve in curves)


def rows(task: Task, curves: Curves) -> Table:
    for system, trials in curves.items():
        scores = ", ".join(f"{curve[-1, 2]:,.4g}" for curve in trials)
        steps = median(curve[-1, 0] for curve in trials)
        ratio = seconds(trials) / seconds(curves["Stepwire"])
        figures = f"{steps:,.0f}", f"{seconds(trials):.1f}", f"{ratio:.1f}"
        yield title(task) if system == "Stepwire" else "", system, scores, *figures


def title(task: Task) -> str:
    return task.name.partition(":")[2]


def draw(results: list[tuple[Task, Curves]]) -> None:
    """The tasks with a peer and several seeds, against steps and against seconds."""
    results = [(task, curves) for task, curves in results if task.peer_seeds and task.seeds > 1]
    figure = Figure((2.6 * len(results), 5), 100, layout="constrained")
    for (task, curves), pair in zip(results, figure.subplots(2, len(results)).T, strict=True):
        pair[0].set_title(title(task), loc="left")
        for column, (axes, unit) in enumerate(zip(pair, ("steps", "seconds"), strict=True)):
            for system, trials in curves.items():
                for seed, curve in enumerate(trials):
                    style = {"color": COLOURS[system], "label": None if seed else system}
                    axes.plot(curve[:, column], curve[:, 2], linewidth=1, **style)
            axes.set(xlabel=unit, xlim=0)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    figure.supylabel("mean return", size="medium")
    figure.savefig(PICTURE)


def run() -> Table:
    yield "task", "system", "score, by seed", "steps", "seconds", "x Stepwire's"
    stepwire("train gym:Pendulum-v1 --steps 100")  # Numba's cache is warm
    results = []
    for task in TASKS:
        results.append((task, compare(task)))
        yield from rows(*results[-1])
    draw(results)
