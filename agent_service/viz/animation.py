"""A policy at work, as frames from the environment's own renderer."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from agent_service.core.session_env import SessionEnv
from agent_service.runs.run import Run
from stepwire.client.service import Service
from stepwire.core.arrays import Array
from stepwire.errors import NotReadyError

_COPIES = 6  # a world with a map draws the paths of a few
_FRAMES, _LONGEST = 200, 20_000
_BANDIT_STEPS = 12


def save_episode(run: Run, service: Service, seed: int, gif: Path | BinaryIO) -> Image.Image:
    """Write an episode as a GIF. Gives its last frame, which holds the whole of each path."""
    images = []
    for frame in _frames(run, service, seed):
        last = Image.fromarray(frame)
        images.append(last.quantize(64, dither=Image.Dither.NONE))
    pause = min(max(6000 // len(images), 50), 400)
    durations = [pause] * (len(images) - 1) + [1500]
    images[0].save(gif, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return last


def _frames(run: Run, service: Service, seed: int) -> Iterator[Array]:
    """One episode of the first copy, in about `_FRAMES` frames at most; of a bandit, a few."""
    description = service.describe(run.environment, run.options)
    if description.device or description.exclusive:
        raise NotReadyError(f"{run.environment} may be real, so it is not moved for a picture")
    if "rgb_array" not in description.render_modes:
        raise NotReadyError(f"{run.environment} draws no pictures")
    copies = description.copies_up_to(_COPIES if description.independent_copies else 1)
    expected = run.score.get("mean_length") or min(description.time_limit, 1000) or _FRAMES
    every, bandit = int(expected - 1) // _FRAMES + 1, description.time_limit == 1
    with service.open(run.environment, run.options, copies, render_mode="rgb_array") as session:
        env = SessionEnv(session, run.problem, seed)
        states = env.reset()
        for age in range(min(_LONGEST, 2 * every * _FRAMES)):
            if age % every == 0 and not isinstance(frame := session.render(), str):
                yield frame
            env.send(run.policy.select(states))
            states = env.get()
            ended = states.endings is not None and states.endings.copies[0] == 0
            if age >= _BANDIT_STEPS if bandit else ended:
                if not bandit and not isinstance(frame := session.render(final=True), str):
                    yield frame
                return
