"""A person plays a board game against a run's policy, in the terminal."""

from collections.abc import Mapping
from contextlib import suppress

from agent_service.runs.run import Run
from stepwire.client.service import Service
from stepwire.core.outcome import MASK_KEY
from stepwire.gymnasium_env import ServedEnv

_RESULTS = {1: "The policy wins.", 0: "A draw.", -1: "You win."}


def play(run: Run, service: Service, seed: int | None) -> None:
    options = run.options | {"opponent": "client", "reward": "outcome"}
    with (
        ServedEnv(service, run.environment, options) as env,
        suppress(EOFError),
    ):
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
