"""Prepares a run, and carries it out. A new run and a resumed one take the same path."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from agent_service import checkpoints, defaults, interrupts, loop, recording
from agent_service.crew import Crew
from agent_service.divergence import DivergedError
from agent_service.feed import Feed
from agent_service.problem import check_same_spaces
from agent_service.rehearsal import rehearse
from agent_service.runs import Run, claim_folder
from agent_service.settings import Settings
from agent_service.sources import LIVE, Source
from agent_service.step import RECORDED
from agent_service.storage import StorageError, reading
from agent_service.training import Training, Watcher, points_of
from stepwire.errors import InvalidInputError, NotReadyError
from stepwire.files import File

_FEATURE_SETTINGS = "features", "bins", "tilings", "action_levels"
PLACE_FIELDS = "at", "in_process", "image", "await_device"
_GOAL_SETTINGS = "objective", "gamma", "horizon"


@dataclass(frozen=True)
class Order:
    """What a user asks for."""

    options: Mapping[str, Any]
    settings: Settings
    files: dict[str, File] = field(default_factory=dict)
    episodes: int | None = None
    start_from: Run | None = None
    recorded: Sequence[Run] = ()


def prepare(
    order: Order, source: Source, out: str | Path | None, parent: Path = Path("runs")
) -> Run:
    """Check everything that can be checked, and only then make the run's folder."""
    given = _inherit(order.settings, order.start_from) if order.start_from else order.settings
    options, problem = source.pose(order.options, given, given.action_levels)
    for earlier in filter(None, [order.start_from, *order.recorded]):
        check_same_spaces(earlier.description, problem.description)
    given, replicas = source.plan_for(options, problem, given)
    plan = defaults.complete(given, problem, replicas, warm=order.start_from is not None)
    training = Training(problem, plan, order.files)
    if order.start_from:
        _warm_start(training, order.start_from)
    for earlier in order.recorded:
        _play_back(training, earlier)
    path = claim_folder(out, source.name, parent)
    place = {key: value for key in PLACE_FIELDS if (value := getattr(source.place, key))}
    run = Run(path, source.name, options, plan, problem.description, place, order.files)
    run.scoring_episodes = order.episodes
    if order.start_from or order.recorded or source.name == LIVE:
        checkpoints.write(path, training.snapshot())
    run.create()
    return run


def carry_out(run: Run, source: Source, watchers: Sequence[Watcher] = ()) -> None:
    """Learn until the budget is spent, and score the policy. However that ends, save it."""
    training = Training(run.problem, run.settings, run.files, watchers)
    if checkpoints.version(run.path):
        with checkpoints.opened(run.path) as arrays:
            if "books" not in arrays:
                raise NotReadyError(f"{run.path} holds only a policy; start a new run --from it")
            training.restore(arrays)
    if run.description.device:
        rehearse(run)
    run.status, run.error, run.score, run.steps = "running", "", {}, training.curve.steps
    run.save_record()
    keeper = _Keeper(run, training)
    try:
        with interrupts.deferred(training.stop):
            replica = Crew(training, lambda: source.openers(run)).work(keeper.save_if_due)
        training.guard.finish()
        keeper.save()
    except BaseException as error:
        keeper.save_after(error)
        raise
    try:
        source.tune(run, replica)
        run.score = source.score(run, run.options, run.scoring_episodes, None, replica)
    except BaseException as error:
        error.add_note(f"training had finished, and is saved in {run.path}")
        run.error = str(error)
        raise
    finally:
        run.status = "finished" if run.steps >= run.settings.steps else "interrupted"
        run.save_record()


class _Keeper:
    """Checkpoints come every second or, if they are costly, every three, or as the disk allows."""

    def __init__(self, run: Run, training: Training) -> None:
        self._run, self._training, self._due = run, training, time.monotonic() + 1

    def save_if_due(self) -> None:
        if (start := time.monotonic()) >= self._due and not self._training.done():
            if self._training.curve.steps > self._run.steps:
                self.save()
            cost = time.monotonic() - start
            self._due = time.monotonic() + max(1, min(50 * cost, 3), 3 * cost)

    def save(self, instead: checkpoints.Arrays | None = None) -> None:
        run, arrays = self._run, self._training.snapshot()
        checkpoints.write(run.path, instead or arrays)
        points = points_of(arrays)
        run.steps, run.episodes = points[-1][:2] if points else (0, 0)
        run.seconds = float(arrays["books"][0])
        vars(run).pop("policy", None)
        run.save_curve(points)
        run.save_record()

    def save_after(self, error: BaseException) -> None:
        run = self._run
        run.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        run.error = str(error)
        last_good = self._training.guard.last_good if isinstance(error, DivergedError) else None
        kept = "the last good weights are" if last_good else "what was learned is"
        try:
            self.save(last_good)
        except StorageError:
            kept = "the last good checkpoint, if any, is"
            with suppress(StorageError):
                run.save_record()
        if self._training.curve.steps:
            error.add_note(f"{kept} saved in {run.path}")


def _inherit(given: Settings, earlier: Run) -> Settings:
    """A warm start needs the same features. It keeps the goal too, unless another is given."""
    asked, theirs = given.model_dump(exclude_unset=True), earlier.settings.model_dump()
    for name in set(_FEATURE_SETTINGS) & set(asked):
        if asked[name] != theirs[name]:
            raise InvalidInputError(f"{earlier.path} has {name} {theirs[name]}, not {asked[name]}")
    kept = _FEATURE_SETTINGS + (() if set(_GOAL_SETTINGS) & set(asked) else _GOAL_SETTINGS)
    return Settings.parse({name: theirs[name] for name in kept} | asked, "setting")


def _warm_start(training: Training, earlier: Run) -> None:
    if earlier.policy.weights.shape != training.learner.values.weights.shape:
        raise InvalidInputError(
            f"{earlier.path} has other weights than this run needs: use its horizon and its kind "
            "of algorithm"
        )
    training.learner.warm_start(earlier.policy)


def _play_back(training: Training, earlier: Run) -> None:
    """Recorded steps go to the learner alone: they are not this run's, so its books omit them."""
    with reading(earlier.path / recording.FOLDER, also=DecodeError):
        playback = recording.Playback(earlier.description, recording.read(earlier.path))
    if playback.is_spent():
        raise InvalidInputError(f"{earlier.path} has no recordings; only a device's steps are kept")
    loop.run([Feed(playback, training.problem, 0, RECORDED)], training.learner, playback.is_spent)
    training.forget(RECORDED)
