"""`stepwire show`."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agent_service.cli.flags import OutDir, RunDir, TrustFlag
from agent_service.runs.run import Run
from agent_service.sources.own import named_by_run
from agent_service.sources.registry import source_class
from agent_service.viz import animation, charts
from agent_service.viz.grids import map_of
from stepwire.cli.flags import AtFlag
from stepwire.client.replicas import Endpoint
from stepwire.client.service import Service
from stepwire.core.outcome import MASK_KEY
from stepwire.errors import InvalidInputError, StepwireError
from stepwire.gymnasium_env import ServedEnv

_RESULTS = {1: "The policy wins.", 0: "A draw.", -1: "You win."}


def show(
    run_dir: RunDir,
    /,
    *,
    out: OutDir = None,
    at: AtFlag = None,
    seed: int | None = None,
    play: bool = False,
    trust: TrustFlag = (),
) -> None:
    """Draw a run: its learning curve, its values or its paths, and an episode as an animation.

    Args:
        out: Where to write the pictures. Default: the run's folder.
        seed: Picks the episode.
        play: Play a board game against the policy. On a terminal, a game run offers this anyway.
    """
    run = Run.open(run_dir, trust)
    game = run.environment.startswith("game:")
    if play and not game:
        raise InvalidInputError(f"only a game: run can be played, and this is {run.environment}")
    for path in () if play else _draw(run, out or run_dir, at, seed or 0):
        print(path, flush=True)
    if play or (game and sys.stdin.isatty()):
        with Service.connect(at) as service:
            _play(run, service, seed)


def _draw(run: Run, folder: Path, at: str | None, seed: int) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    charts.draw_curve(run, folder / "curve.png")
    yield folder / "curve.png"
    if grid := map_of(run.policy):
        charts.draw_values(run, grid, folder / "values.png")
        yield folder / "values.png"
    if source_class(run.environment).is_logged:
        return
    paths = folder / "episode.gif", folder / "paths.png"
    try:
        own = named_by_run(run, Endpoint(at or ())).endpoint.own
        with Service.connect(at, own=own) as service:
            animation.save_episode(run, service, seed, paths[0]).save(paths[1])
    except StepwireError as error:
        hint = f"; try --at {run.endpoint['at'][0]}" if run.endpoint.get("at") and not at else ""
        print(f"no animation: {error}{hint}", file=sys.stderr)
    else:
        yield from paths


def _play(run: Run, service: Service, seed: int | None) -> None:
    options = run.options | {"opponent": "client", "reward": "outcome"}
    with ServedEnv(service, run.environment, options) as env, suppress(EOFError):
        (observation, info), over = env.reset(seed=seed), False
        while not over:
            if info["learners_turn"]:
                move = run.policy(observation, info[MASK_KEY])
                print(f"The policy plays {info['moves'][str(move)]}.")
            else:
                print(f"\n{info['board']}\n")
                move = _ask(info["moves"])
            observation, reward, terminated, truncated, info = env.step(move)
            over = terminated or truncated
        print(f"\n{info['board']}\n\n{_RESULTS[int(reward)]}")


def _ask(moves: Mapping[str, str]) -> int:
    """By a move's number or its name. Ctrl-D leaves the game."""
    numbers = sorted(moves, key=int)
    known = {moves[number].lower(): number for number in numbers} | {n: n for n in numbers}
    print("  ".join(f"[{number}] {moves[number]}" for number in numbers))
    while (answer := input("Your move: ").strip().lower()) not in known:
        print(f"{answer!r} is not one of those moves.")
    return int(known[answer])
