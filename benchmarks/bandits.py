"""Regret over the first 20,000 users of the click stream, as the mean of ten worlds."""

from statistics import mean

import agent_service
from agent_service.core.step import Step
from agent_service.training.trainer import Trainer
from agent_service.viz.report import quantity
from benchmarks.harness import Facts, Table, peer
from tests.reference import click_chances

WORLDS, USERS = range(10), 20_000


def ours(algorithm: str, world: int) -> Facts:
    steps: list[Step] = []

    def watch(_: Trainer, step: Step) -> None:
        steps.append(step)

    run = agent_service.train(
        "ads", {"world": world}, algorithm=algorithm, steps=USERS, episodes=0, callbacks=[watch]
    )
    regrets = []
    for step in steps:
        chances = click_chances(step.states.observations[0], world)
        regrets += list(chances.max(axis=1) - chances[range(step.copies), step.actions[0]])
    return {"regret": mean(regrets[:USERS]), "users_per_second": run.steps_per_second}


def run() -> Table:
    yield "learner", "regret", "users/s", "regret / VW's best", "rate / VW's best"
    results: dict[str, list[Facts]] = {}
    for world in WORLDS:
        for facts in peer("clicks", world):
            results.setdefault(f"Vowpal Wabbit `{facts['learner']}`", []).append(facts)
    for algorithm in "ucb", "thompson":
        ours(algorithm, 0)  # compiles
        results[f"Stepwire `{algorithm}`, over gRPC"] = [ours(algorithm, world) for world in WORLDS]
    regrets, rates = (
        [mean(facts[key] for facts in trials) for trials in results.values()]
        for key in ("regret", "users_per_second")
    )
    for name, regret, rate in zip(results, regrets, rates, strict=True):
        ratios = regret / min(regrets[:2]), rate / max(rates[:2])
        yield name, f"{regret:.4f}", quantity(rate), *(f"{ratio:.2f}" for ratio in ratios)
