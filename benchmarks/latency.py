"""One copy at a time, as a real robot has it. Times are in microseconds."""

import time
from contextlib import closing

import numpy as np

import agent_service
import stepwire
from benchmarks.harness import Table, in_turns, microseconds, peer, serving_ours, timed, wire
from stepwire.core.arrays import Floats


def learning_steps(at: str) -> Floats:
    times: list[float] = []
    agent_service.train(
        "gridworld", {"layout": "frozenlake8x8"}, at=at, algorithm="q-learning", copies=1,
        steps=6000, episodes=0, callbacks=[lambda *_: times.append(time.perf_counter())],
    )  # fmt: skip
    return np.diff(times)


def run() -> Table:
    yield "work", "median", "99th percentile", "a second", "x dm_env_rpc"
    with (
        serving_ours("Camera") as service,
        closing(stepwire.make("Camera", at=service.address)) as camera,
    ):
        camera.reset()
        learning_steps(service.address)
        found = in_turns(
            empty=lambda: wire("stream"),
            theirs=lambda: 1 / peer("frozenlake", "dm_env_rpc", 1)[0]["steps_per_second"],
            ours=lambda: learning_steps(service.address),
            stock_frames=lambda: np.array(peer("wire", "camera")[0]["seconds"]),
            their_frames=lambda: wire("camera"),
            our_frames=lambda: timed(lambda: camera.step(0)),
        )
    for name, key, other in (
        ("an empty gRPC round trip", "empty", None),
        ("Q-learning through dm_env_rpc", "theirs", None),
        ("Q-learning through Stepwire", "ours", "theirs"),
        ("a 1 MiB frame through dm_env_rpc", "stock_frames", None),
        ("the same, given Stepwire's allocator settings", "their_frames", "stock_frames"),
        ("a 1 MiB frame through `stepwire.make`", "our_frames", "stock_frames"),
    ):
        spread = (
            ("-", "-")
            if key == "theirs"
            else map(microseconds, np.percentile(found[key], [50, 99]))
        )
        ratio = f"{found[other].mean() / found[key].mean():.2f}" if other else "-"
        yield name, *spread, f"{1 / found[key].mean():,.0f}", ratio
