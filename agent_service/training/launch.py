"""Prepares a run, and carries it out. A new run and a resumed one take the same path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from agent_service import loop
from agent_service.config import defaults
from agent_service.config.registry import module_of
from agent_service.config.settings import Settings, check_scoring
from agent_service.core.learner import Learner
from agent_service.core.problem import check_same_spaces
from agent_service.core.session_env import SessionEnv
from agent_service.core.step import RECORDED, States, Step
from agent_service.runs import checkpoints
from agent_service.runs.policy_kinds import NETWORKS, kind_of
from agent_service.runs.run import Run, new_folder
from agent_service.runs.storage import reading
from agent_service.sources import recording
from agent_service.sources.base import Source
from agent_service.training import interrupts
from agent_service.training.checkpointer import Checkpointer, load_checkpoint, write_checkpoint
from agent_service.training.rollout_workers import RolloutWorkers
from agent_service.training.trainer import Callback, Trainer
from agent_service.training.validation import Validator
from stepwire.core.arrays import Batch
from stepwire.core.files import File
from stepwire.core.process import log
from stepwire.errors import InvalidInputError

_FEATURE_SETTINGS = "features", "bins", "tilings", "action_levels", "widest_bound", "frames"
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

    Without `solving`, `source.check_bounded` is left to whoever carries the run out.
    """
    check_scoring(request.episodes)
    given = _inherit(request.settings, request.start_from)
    options, problem = source.describe(request.options, given)
    for earlier in filter(None, [request.start_from, *request.recorded]):
        check_same_spaces(earlier.description, problem.description)
    for name in problem.description.observations.left_out:
        log.warning("%s is left out of learning, since it is not numbers", name)
    given, replicas = source.adjust_settings(options, problem, given)
    if solving:
        source.check_bounded(options, problem)
    complete = partial(
        defaults.complete, problem=problem, services=replicas, warm=bool(request.start_from)
    )
    settings = complete(given)
    each = 0.0 if given.steps else source.time_step(options, problem)
    if each and (steps := defaults.affordable_steps(each)) < settings.steps:
        log.info(
            "a step takes %.2g s, so the budget is %s steps; --steps sets another",
            each,
            f"{steps:,}",
        )
        settings = complete(given.model_copy(update={"steps": steps}))
    problem = settings.problem(problem.description)
    trainer = Trainer(problem, settings, request.files)
    if (source.is_logged or request.recorded) and not trainer.learner.off_policy:
        raise InvalidInputError(f"{settings.algorithm} cannot learn from actions that others chose")
    if request.start_from:
        trainer.learner.warm_start(request.start_from.policy)
    for earlier in request.recorded:
        _play_back(trainer.learner, earlier)
    with new_folder(out, source.name, parent) as path:
        run = Run(
            path, source.name, options, settings, problem.description,
            policy_kind=kind_of(trainer.learner.policy_class),
            endpoint=source.endpoint.chosen(),
            files=request.files,
            scoring_episodes=request.episodes,
            trust=[module_of(settings.algorithm)],
        )  # fmt: skip
        if request.start_from or request.recorded or source.is_endless:
            write_checkpoint(path, trainer)
        run.create()
    return run


def carry_out(run: Run, source: Source, callbacks: Sequence[Callback] = ()) -> None:
    """Learn until the budget is spent, and score the policy. However that ends, save it."""
    run.check_trust()
    trainer = Trainer(run.problem, run.settings, run.files)
    if checkpoints.exist(run.path):
        load_checkpoint(run.path, trainer)
    if run.description.device:
        quiet = run.settings.model_copy(update={"trace": False})
        recording.warm_up(run.problem, Trainer(run.problem, quiet, run.files))
    run.status, run.error, run.score, run.steps = "running", "", {}, trainer.curve.steps
    run.save_record()
    checkpointer, validator = Checkpointer(run, trainer), Validator.of(run, source, trainer)
    trainer.callbacks = [validator, *callbacks] if validator else callbacks
    try:
        with interrupts.deferred(trainer.stop):
            inline = source.endpoint.is_on_this_thread
            workers = RolloutWorkers(trainer, lambda: source.openers(run), inline)
            replica = workers.run(checkpointer.save_if_due)
        trainer.learner.finish()
        if validator:
            validator.score(trainer)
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


def _inherit(given: Settings, earlier: Run | None) -> Settings:
    """A warm start needs the same features or network. By default it keeps the goal too."""
    if not earlier:
        return given
    asked, theirs = given.model_dump(exclude_unset=True), earlier.settings.model_dump()
    for name in set(_FEATURE_SETTINGS) & set(asked):
        if asked[name] != theirs[name]:
            raise InvalidInputError(f"{earlier.path} has {name} {theirs[name]}, not {asked[name]}")
    kept = _FEATURE_SETTINGS + (() if set(_GOAL_SETTINGS) & set(asked) else _GOAL_SETTINGS)
    if earlier.policy_kind in NETWORKS:
        asked["algorithm"] = given.algorithm or earlier.settings.algorithm
        asked["hyper"] = {"width": earlier.settings.hyper.get("width")} | given.hyper
    return Settings.parse({name: theirs[name] for name in kept} | asked, "setting")


def _play_back(learner: Learner, earlier: Run) -> None:
    """Recorded steps go to the learner alone, and do not count as steps of this run."""
    with reading(earlier.path / recording.FOLDER, also=DecodeError):
        playback = recording.Playback(earlier.description, recording.read(earlier.path))
    if playback.is_spent():
        raise InvalidInputError(f"{earlier.path} has no recordings; only a device's steps are kept")
    env = SessionEnv(playback, learner.problem, 0, RECORDED)
    loop.run([env], _LearnerAlone(learner), playback.is_spent)
    learner.end_session(RECORDED)


@dataclass
class _LearnerAlone:
    learner: Learner

    def select(self, states: States) -> Batch:
        return self.learner.explore(states)

    def update(self, step: Step[Batch]) -> None:
        self.learner.observe(step)
        self.learner.update()
