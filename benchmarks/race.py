"""Seconds of learning until a FrozenLake 8x8 policy is within 1% of the optimum.

Neither side's compiling or checking is counted. JAX stops at the first policy that is, and has its
best batch. Stepwire has its defaults and the least budget, of those tried, that works for all five seeds.
"""

from statistics import median

import agent_service
from agent_service.report import quantity
from benchmarks.harness import Table, peer
from tests.processes import serving

SEEDS = range(5)


def run() -> Table:
    yield "system", "copies", "steps", "median seconds"
    theirs = {
        n: median(peer("frozenlake", "jax", n, 1)[0]["seconds"] for _ in SEEDS)
        for n in (1024, 4096, 16384, 65536)
    }
    best = min(theirs, key=theirs.__getitem__)
    yield "JAX", f"{best:,}", "-", f"{theirs[best]:.3f}"
    with serving() as service:
        for name, place in (
            ("Stepwire over gRPC", {"at": service.address}),
            ("Stepwire in process", {"in_process": True}),
        ):
            for steps in (
                100_000,
                200_000,
                500_000,
                1_000_000,
                2_000_000,
                5_000_000,
                10_000_000,
                20_000_000,
            ):
                runs = [
                    agent_service.train(
                        "gridworld",
                        {"layout": "frozenlake8x8"},
                        steps=steps,
                        seed=seed,
                        episodes=0,
                        **place,
                    )
                    for seed in SEEDS
                ]
                if all(
                    run.score["exact_value"] >= 0.99 * run.score["optimal_value"] for run in runs
                ):
                    break
            else:
                name += ", which never got there"
            yield (
                name,
                f"{runs[0].settings.copies:,}",
                quantity(steps),
                f"{median(run.seconds for run in runs):.3f}",
            )
