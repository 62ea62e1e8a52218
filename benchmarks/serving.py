"""The agent service: Act, live learning, the list of runs, and what watching a run costs."""

import shutil
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import grpc
import numpy as np
from playwright.sync_api import Page, sync_playwright

import agent_service
from agent_service import Agent
from agent_service.viz.report import quantity
from benchmarks.harness import Table, in_turns, microseconds, peer, timed, wire
from stepwire.v1.agent_pb2 import ActRequest
from stepwire.v1.agent_pb2_grpc import AgentServiceStub
from tests.processes import agent_process, wait_until
from tests.reference import click_chances

LAKE = {"layout": "frozenlake8x8"}
STEPS = 2_500_000_000


def live_users_a_second(agent: Agent) -> float:
    """From the first Act until the last has been learned from, less one wait for clicks."""
    window, random = 0.5, np.random.default_rng(0)
    name = agent.start("live", {"actions": 20, "features": 16, "window": window})["name"]
    users = random.normal(size=(1000, 16))
    chances, learned = click_chances(users), lambda: next(agent.watch(name))["steps"]

    def serve(batches: int) -> None:
        goal = learned() + batches * len(users)
        for _ in range(batches):
            decided = agent.act_many(name, users)
            agent.reward(
                name, decided.ids[random.random(1000) < chances[range(1000), decided.actions]]
            )
        wait_until(lambda: learned() >= goal)

    serve(5)
    start = time.perf_counter()
    serve(2000)
    seconds = time.perf_counter() - start - window
    agent.stop(name)
    return 2000 * len(users) / seconds


def agents_rate(agent: Agent, page: Page, link: str | None) -> float:
    name = agent.start("gridworld", LAKE, steps=STEPS, episodes=0)["name"]
    page.goto(f"{link}#/run/{name}" if link else "about:blank")
    *_, last = agent.watch(name)
    page.goto("about:blank")
    return last["steps"] / last["seconds"]


def unsaved_rate() -> float:
    with patch("agent_service.training.checkpointer.Checkpointer.save_if_due"):
        return agent_service.train("gridworld", LAKE, steps=STEPS, episodes=0).steps_per_second


def run() -> Table:
    yield "work", "Stepwire", "beside", "ratio"
    stored = agent_service.train("gridworld", LAKE, steps=10**7, out="data/lake").path
    with (
        agent_process() as process,
        Agent(process.address) as agent,
        sync_playwright() as playwright,
    ):
        stub = AgentServiceStub(grpc.insecure_channel(process.address))
        state = {"type": "DATA_TYPE_UINT8", "data": b"\0"}
        single = in_turns(
            empty=partial(wire, "unary"),
            raw=partial(
                timed, lambda: stub.Act(ActRequest(name="lake", rows=1, observations=[state]))
            ),
            client=partial(timed, partial(agent.act, "lake", 0)),
        )
        empty, *acts = map(np.median, single.values())
        for label, act in zip(("one `Act`", "the same through `Agent.act`"), acts, strict=True):
            yield (
                f"{label}, median",
                f"{microseconds(act)} µs",
                f"an empty gRPC call, {microseconds(empty)} µs",
                f"{act / empty:.2f}",
            )
        states = np.random.default_rng(0).integers(64, size=65536)
        rate = len(states) / timed(partial(agent.act_many, "lake", states)).mean()
        yield "`Act` on a table, 65,536 rows a call", f"{quantity(rate)}/s", "-", "-"
        theirs = max(each["users_per_second"] for each in peer("clicks"))
        ours = live_users_a_second(agent)
        yield (
            "live learning, 1,000 users a call",
            f"{quantity(ours)}/s",
            f"Vowpal Wabbit, {quantity(theirs)}/s",
            f"{ours / theirs:.1f}",
        )

        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        rates = in_turns(
            3,
            bare=unsaved_rate,
            saved=partial(agents_rate, agent, page, None),
            watched=partial(agents_rate, agent, page, process.page),
        )
        bare, saved, watched = map(np.median, rates.values())
        for label, rate in (
            ("checkpoints", saved),
            ("checkpoints, and its page open on the same two cores", watched),
        ):
            yield (
                f"a run with {label}",
                f"{quantity(rate)}/s",
                f"with neither, {quantity(bare)}/s",
                f"{rate / bare:.2f}",
            )

        for number in range(1000):
            shutil.copytree(stored, Path("data", f"copy-{number}"))
        start = time.perf_counter()
        page.goto(process.page)
        page.get_by_role("row").nth(20).wait_for()
        yield "the page opens on 1,000 runs", f"{time.perf_counter() - start:.2f} s", "-", "-"
