"""Makes an environment once or twice, to describe it and to learn where its copies can run."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from gymnasium.vector import VectorEnv

from env_service.adapters.gymnasium import old_gym
from env_service.adapters.gymnasium.findings import Findings
from env_service.adapters.gymnasium.masking import check_maskable
from env_service.adapters.gymnasium.metadata import EnvMetadata, describe
from env_service.adapters.gymnasium.probe import Sharing, batch_of, sharing
from env_service.adapters.gymnasium.recipe import Recipe
from env_service.adapters.gymnasium.workers import MultiprocessBatch
from env_service.base import BatchedEnv
from stepwire.core.process import log
from stepwire.errors import StepwireError

_USUAL_SECONDS = 1e-4
_PROCESS_SECONDS, _MOST_PROCESSES = 6e-4, 32  # for a copy that needs a process to itself


def examine(recipe: Recipe) -> Findings:
    """What it makes is closed again. One that is declared exclusive is made once and not moved."""
    with ExitStack() as stack:
        first = recipe.create()
        if not recipe.is_borrowed and hasattr(first, "close"):
            stack.callback(first.close)
        if not (recipe.trusted_seconds or isinstance(first, VectorEnv)):
            may_reset = not (hasattr(first, "metadata") and EnvMetadata.of(first).exclusive)
            recipe = replace(recipe, is_old=old_gym.is_old(first, may_reset=may_reset))
        found = _described(recipe, recipe.adapt(first))
        described = found.description
        if recipe.is_borrowed:
            return _alone(found)
        if described.exclusive or described.independent_copies or described.fixed_copies:
            return found
        stack.pop_all()
    ours = batch_of(recipe.adapt(first), described)

    def open_another() -> BatchedEnv:
        other = recipe.create()
        is_same = getattr(other, "unwrapped", other) is getattr(first, "unwrapped", first)
        return ours if is_same else batch_of(recipe.adapt(other), described)

    shared = sharing(ours, open_another, described)
    if shared is Sharing.NOTHING:
        return found
    if shared is Sharing.INSTANCE and not recipe.is_portable:
        return _alone(found._replace(recipe=replace(recipe, is_borrowed=True)))
    if shared is Sharing.INSTANCE:
        ours.close()
    return _in_processes(found)


def _described(recipe: Recipe, env: Any) -> Findings:
    metadata = EnvMetadata.of(env)
    described = describe(env, metadata)
    can_choose = recipe.takes_render_mode or (recipe.is_old and not env.render_mode)
    modes = env.metadata.get("render_modes", ()) if can_choose else [env.render_mode]
    described = replace(
        described,
        step_seconds=described.step_seconds or recipe.trusted_seconds or _USUAL_SECONDS,
        render_modes=[it for it in modes if it and it != "human" and not it.endswith("_list")],
        independent_copies=bool(recipe.trusted_seconds),
    )
    described.observations, described.actions  # noqa: B018 - raises for a bad space
    if described.has_masks:
        check_maskable(described)
    return Findings(recipe, described, action_bounds=metadata.bounds_in(described.action_space))


def _in_processes(found: Findings) -> Findings:
    """Copies that disturb each other in one process may not do so in two."""
    apart, name = found._replace(needs_own_process=True), found.recipe.import_name
    open_one = partial(MultiprocessBatch, apart, 1)
    try:
        first = open_one() if found.recipe.is_portable else None
    except StepwireError:
        first = None
    if first and sharing(first, open_one, found.description) is Sharing.NOTHING:
        log.info("copies of %s share state, so each is given a process", name)
        seconds = max(found.description.step_seconds, _PROCESS_SECONDS)
        description = replace(found.description, max_copies=_MOST_PROCESSES, step_seconds=seconds)
        return apart._replace(description=description)
    log.info("copies of %s share state, so it is given one", name or "this environment")
    return _alone(apart if first else found)


def _alone(found: Findings) -> Findings:
    copies = found.description.max_copies if found.description.fixed_copies else 1
    return found._replace(description=replace(found.description, max_copies=copies, exclusive=True))
