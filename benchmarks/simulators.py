"""The robot beside IR-SIM, and the arms beside a bare MuJoCo loop on every core."""

import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial

import mujoco
import numpy as np

import stepwire as served
from agent_service.viz.report import quantity
from benchmarks.harness import Table, in_turns, median, peer, stepwire, timed
from env_service.envs.navigation import room
from tests.helpers import world

COPIES, CORES = 1024, os.cpu_count() or 1


def bare_physics_steps(name: str) -> float:
    """A second's worth in one process, over the same starts, actions and episodes as ours."""
    task, random = world(name), np.random.default_rng(0)
    model, counts, spent, steps = task.physics, task.description.action_space.nvec, 0.0, 0
    data = mujoco.MjData(model)
    while spent < 1:
        mujoco.mj_resetData(model, data)
        data.qpos[:], controls = task.starts(random, 1)[0], np.ones((1, model.nu + model.neq))
        for _ in range(task.description.time_limit):
            controls = task.controls(random.integers(counts, size=(1, len(counts))), controls)
            data.ctrl[:], data.eq_active[:] = np.split(controls[0], [model.nu])
            start = time.perf_counter()
            mujoco.mj_step(model, data, task.substeps)
            spent, steps = spent + time.perf_counter() - start, steps + task.substeps
            if task.judge(data.qpos[None, None], data.qvel[None, None])[0][0]:
                break
    return steps / spent


def served_physics_steps(name: str) -> float:
    with closing(served.make_vec(name, COPIES)) as envs:
        envs.reset(seed=0)
        random, counts = np.random.default_rng(0), envs.single_action_space.nvec
        seconds = timed(lambda: envs.step(random.integers(counts, size=(COPIES, len(counts)))), 1)
    return COPIES * world(name).substeps / seconds.mean()


def run() -> Table:
    yield "work", "Stepwire, over gRPC", "the peer", "ratio"
    layout = map(json.dumps, (room.SIZE, [*room.BOXES.values()], [*room.POSTS.values()]))
    theirs = median(partial(lambda *given: peer("room", *given, within="irsim")[0], *layout))[
        "steps_per_second"
    ]
    ours = median(lambda: stepwire("train robot"))["steps_per_second"]
    yield (
        "`robot` learning, beside IR-SIM only simulating",
        quantity(ours),
        quantity(theirs),
        f"{ours / theirs:.0f}",
    )
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        for name in "pancake", "throw":
            found = in_turns(
                ours=partial(served_physics_steps, name),
                bare=lambda name=name: sum(pool.map(bare_physics_steps, [name] * CORES)),
            )
            ours, theirs = map(np.median, found.values())
            yield (
                f"`{name}`, physics steps",
                quantity(ours),
                quantity(theirs),
                f"{ours / theirs:.2f}",
            )
