"""Splits a run's seed into independent random streams."""

from numpy.random import SeedSequence


def exploring(seed: int) -> SeedSequence:
    return SeedSequence(seed, spawn_key=[0])


def initial_values(seed: int) -> SeedSequence:
    return SeedSequence(seed, spawn_key=[1])


def session(seed: int, number: int, steps: int) -> int:
    """A session that opens after some `steps` must not replay the run's first episodes."""
    return _for_reset(seed, [2, number, steps] if steps else [2, number])


def scoring(seed: int) -> int:
    return _for_reset(seed, [3])


def validation(seed: int) -> int:
    return _for_reset(seed, [4])


def _for_reset(seed: int, key: list[int]) -> int:
    """Far apart, since copy i of a Gymnasium session takes its session's seed plus i."""
    return int(SeedSequence(seed, spawn_key=key).generate_state(1)[0] >> 1)
