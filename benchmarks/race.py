"""Seconds of learning until a FrozenLake 8x8 policy is first within 1% of the optimum.

Each is the median of five seeds. Neither side's compiling or checking is counted.
"""

from statistics import median
from typing import Any

import agent_service
from agent_service.training.trainer import Trainer
from benchmarks.harness import Table, peer
from tests import reference
from tests.helpers import world
from tests.processes import serving

SEEDS, WIDTHS = range(5), (1024, 4096, 16384, 65536)
LAKE = {"layout": "frozenlake8x8"}
CHECK_EVERY = 1_000_000  # steps, as for JAX


def ours(seed: int, **keywords: Any) -> float:
    """The headline run, with its policy noted as it goes and judged afterwards."""
    noted = []

    def note(training: Trainer, _: object) -> None:
        if training.curve.steps >= (len(noted) + 1) * CHECK_EVERY:
            noted.append((training.seconds, training.learner.values.weights.argmax(axis=1)))
        if training.seconds > 1:
            training.stop.set()

    agent_service.train(
        "gridworld", LAKE, steps=500_000_000, seed=seed, episodes=0, callbacks=[note], **keywords
    )
    model, goal = world("gridworld", **LAKE).model(), 0.99 * reference.OPTIMUM["frozenlake8x8"]
    good = (
        seconds
        for seconds, actions in noted
        if reference.values_of(model, actions, 0.99)[0] >= goal
    )
    return next(good, float("inf"))


def run() -> Table:
    yield "system", "at its headline batch", "at its best batch", "which is"
    theirs = {
        n: median(peer("frozenlake", "jax", n, 1)[0]["seconds"] for _ in SEEDS) for n in WIDTHS
    }
    results = {"JAX": theirs | {None: theirs[65536]}}
    with serving() as service:
        for name, place in (
            ("over gRPC", {"at": service.address}),
            ("in process", {"in_process": True}),
        ):
            results[f"Stepwire {name}"] = {
                n: median(ours(seed, copies=n, **place) for seed in SEEDS) for n in (*WIDTHS, None)
            }
    for name, seconds in results.items():
        best = min(WIDTHS, key=seconds.__getitem__)
        yield name, f"{seconds[None]:.3f}", f"{seconds[best]:.3f}", f"{best:,}"
