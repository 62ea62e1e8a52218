"""Every algorithm with each kind of features, over gRPC, beside MushroomRL's nearest equivalent.

Tables are on FrozenLake 8x8, the bandits on `ads`, and the rest on `plane`. Both sides use eight
tilings. Planners are counted in updates.
"""

from pathlib import Path
from typing import Any

import agent_service
from agent_service.config.registry import ALGORITHMS, find_algorithm
from agent_service.viz.report import quantity
from benchmarks.harness import Table, peer
from tests.processes import serving

NEAREST = {
    "sarsa": "SARSA",
    "expected-sarsa": "ExpectedSARSA",
    "double-q": "DoubleQLearning",
    "q-lambda": "QLambda",
    "sarsa-lambda": "SARSALambda",
    "td": "SARSA",
}


def updates_per_second(algorithm: str, features: str, at: str) -> float:
    name, options, plans = "plane", {}, find_algorithm(algorithm).sample_efficient
    settings: dict[str, Any] = {"tilings": 8, "copies": 4096 if plans else 32768}
    if features == "table":
        name, options = "gridworld", {"layout": "frozenlake8x8"}
    if algorithm in ("ucb", "thompson"):
        name = "ads"
    if algorithm == "td":
        rows = range(64 if features == "table" else 1000)
        Path("policy.csv").write_text("state,action\n" + "".join(f"{s},3\n" for s in rows))
        settings["policy"] = "policy.csv"
    last = {}
    for _ in range(2):  # the first compiles
        run = agent_service.train(
            name, options, at=at, algorithm=algorithm, features=features, episodes=0,
            steps=200 * settings["copies"], callbacks=[lambda it, _: last.update(training=it)],
            **settings,
        )  # fmt: skip
    return (run.steps + last["training"].learner.planned) / run.seconds


def run() -> Table:
    yield "algorithm", "features", "updates/s", "MushroomRL's", "ratio"
    (theirs,) = peer("mushroom", within="mushroom")
    with serving() as service:
        for algorithm in ALGORITHMS:
            for features in find_algorithm(algorithm).feature_kinds:
                rate = updates_per_second(algorithm, features, service.address)
                other = theirs.get(features) or theirs[NEAREST.get(algorithm, "QLearning")]
                yield algorithm, features, quantity(rate), quantity(other), f"{rate / other:.0f}"
