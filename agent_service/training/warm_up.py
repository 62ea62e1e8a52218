"""Compiles a learner's kernels on made-up steps. A device's watchdog would not wait for that."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from agent_service import loop
from agent_service.core.session_env import SessionEnv
from agent_service.runs.run import Run
from agent_service.sources.recording import Playback, as_message
from agent_service.training.trainer import Trainer
from stepwire.core.outcome import INTERRUPTED, TERMINATED, TRUNCATED
from stepwire.errors import StepwireError

_PLAIN_STEPS = 3


def warm_up(run: Run) -> None:
    description = run.description
    blank = description.interruption()
    assert blank.endings
    start = replace(blank, endings=None)
    step = replace(start, rewards=np.zeros(1, np.uint8 if description.reward_levels else float))
    outcomes = []
    for reason in TERMINATED, TRUNCATED, INTERRUPTED:
        last = replace(step, endings=replace(blank.endings, reasons=np.full(1, reason)))
        outcomes += [start, *[step] * _PLAIN_STEPS, last]
    playback = Playback(description, map(as_message, outcomes))
    with suppress(StepwireError):  # a made-up state may be one that a given policy has no row for
        trainer = Trainer(run.problem, run.settings.model_copy(update={"trace": False}), run.files)
        loop.run([SessionEnv(playback, run.problem, 0)], trainer, playback.is_spent)
