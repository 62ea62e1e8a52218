"""Prepares a run, and carries it out. A new run and a resumed one take the same path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from agent_service import loop
from agent_service.config import defaults
from agent_service.config.settings import Settings, check_scoring
from agent_service.core.problem import Problem, check_same_spaces
from agent_service.core.session_env import SessionEnv
from agent_service.core.step import RECORDED
from agent_service.evaluation.exact.comparison import refuse_unbounded
from agent_service.runs import checkpoints
from agent_service.runs.run import Run, new_folder
from agent_service.runs.storage import reading
from agent_service.sources import recording
from agent_service.sources.base import Source
from agent_service.sources.remote import RemoteSource
from agent_service.training import interrupts
from agent_service.training.checkpointer import Checkpointer
from agent_service.training.rollout_workers import RolloutWorkers
from agent_service.training.trainer import Callback, Trainer
from agent_service.training.warm_up import warm_up
from stepwire.core.files import File
from stepwire.core.unserved import LIVE
from stepwire.errors import InvalidInputError, NotReadyError

_FEATURE_SETTINGS = "features", "bins", "tilings", "action_levels", "widest_bound"
_GOAL_SETTINGS = "objective", "gamma", "horizon"


@dataclass(frozen=True)
class TrainingRequest:
    """What a user asks for."""

    options: Mapping[str, Any]
    settings: Settings
    files: dict[str, File] = field(default_factory=dict)
    episodes: int | None = None
    start_from: Run | None = None
    recorded: Sequence[Run] = ()


def prepare(
    request: TrainingRequest,
    source: Source,
    out: str | Path | None,
    parent: Path = Path("runs"),
    *,
    solving: bool = True,
) -> Run:
    """Check everything that can be checked, and only then make the run's folder.

    Without `solving`, `check_bounded` is left to whoever carries the run out.
    """
    check_scoring(request.episodes)
    given = (
        _inherit(request.settings, request.start_from) if request.start_from else request.settings
    )
    options, problem = source.pose(request.options, given)
    for earlier in filter(None, [request.start_from, *request.recorded]):
        check_same_spaces(earlier.description, problem.description)
    given, replicas = source.plan_for(options, problem, given)
    if solving:
        check_bounded(source, options, problem)
    plan = defaults.complete(given, problem, replicas, warm=request.start_from is not None)
    trainer = Trainer(problem, plan, request.files)
    if request.start_from:
        _warm_start(trainer, request.start_from)
    for earlier in request.recorded:
        _play_back(trainer, earlier)
    endpoint = source.endpoint.chosen()
    with new_folder(out, source.name, parent) as path:
        run = Run(path, source.name, options, plan, problem.description, endpoint, request.files)
        run.scoring_episodes = request.episodes
        if request.start_from or request.recorded or source.name == LIVE:
            checkpoints.write(path, trainer.snapshot())
        run.create()
    return run


def check_bounded(source: Source, options: Mapping[str, Any], problem: Problem) -> None:
    """Refuse a total reward that the environment's model shows to have no finite optimum."""
    if isinstance(source, RemoteSource):
        refuse_unbounded(source.replicas.first(), source.name, options, problem)


def carry_out(run: Run, source: Source, callbacks: Sequence[Callback] = ()) -> None:
    """Learn until the budget is spent, and score the policy. However that ends, save it."""
    trainer = Trainer(run.problem, run.settings, run.files, callbacks)
    if checkpoints.exist(run.path):
        with checkpoints.opened(run.path) as arrays:
            if "books" not in arrays:
                raise NotReadyError(f"{run.path} holds only a policy; start a new run --from it")
            trainer.restore(arrays)
    if run.description.device:
        warm_up(run)
    run.status, run.error, run.score, run.steps = "running", "", {}, trainer.curve.steps
    run.save_record()
    checkpointer = Checkpointer(run, trainer)
    try:
        with interrupts.deferred(trainer.stop):
            replica = RolloutWorkers(trainer, lambda: source.openers(run)).work(
                checkpointer.save_if_due
            )
        trainer.guard.finish()
        checkpointer.save()
    except BaseException as error:
        checkpointer.save_after(error)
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


def _inherit(given: Settings, earlier: Run) -> Settings:
    """A warm start needs the same features. It keeps the goal too, unless another is given."""
    asked, theirs = given.model_dump(exclude_unset=True), earlier.settings.model_dump()
    for name in set(_FEATURE_SETTINGS) & set(asked):
        if asked[name] != theirs[name]:
            raise InvalidInputError(f"{earlier.path} has {name} {theirs[name]}, not {asked[name]}")
    kept = _FEATURE_SETTINGS + (() if set(_GOAL_SETTINGS) & set(asked) else _GOAL_SETTINGS)
    return Settings.parse({name: theirs[name] for name in kept} | asked, "setting")


def _warm_start(trainer: Trainer, earlier: Run) -> None:
    if earlier.policy.weights.shape != trainer.learner.values.weights.shape:
        raise InvalidInputError(
            f"{earlier.path} has other weights than this run needs: use its horizon and its kind "
            "of algorithm"
        )
    trainer.learner.warm_start(earlier.policy)


def _play_back(trainer: Trainer, earlier: Run) -> None:
    """Recorded steps go to the learner alone: they are not this run's, so its books omit them."""
    with reading(earlier.path / recording.FOLDER, also=DecodeError):
        playback = recording.Playback(earlier.description, recording.read(earlier.path))
    if playback.is_spent():
        raise InvalidInputError(f"{earlier.path} has no recordings; only a device's steps are kept")
    loop.run(
        [SessionEnv(playback, trainer.problem, 0, RECORDED)], trainer.learner, playback.is_spent
    )
    trainer.forget(RECORDED)
