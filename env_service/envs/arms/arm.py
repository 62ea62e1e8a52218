"""A jointed arm under MuJoCo's physics. A task supplies the model, the starts and the goal."""

import os
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from env_service.base import AutoresetBatch, BatchedEnv, EnvFactory, describe_built_in
from env_service.envs.rendering.canvas import Canvas
from stepwire.core import plugins
from stepwire.core.arrays import Array, Batch, Flags, Floats, Integers
from stepwire.core.outcome import Endings, Info, Outcome, ending_reasons

plugins.need("mujoco", "mujoco")
import mujoco  # noqa: E402
from mujoco.rollout import Rollout  # noqa: E402

_COPIES_PER_THREAD = 4
_CONTROLS = int(mujoco.mjtState.mjSTATE_CTRL) | int(mujoco.mjtState.mjSTATE_EQ_ACTIVE)


class ArmTask(EnvFactory):
    """A task for an arm in the x-z plane. A state is the time, positions and velocities."""

    substeps = 20
    view: tuple[float, float, float, float]
    """What a picture shows: left, bottom, width and height, in metres."""

    def __init__(self, model: str, observed: int, choices: Sequence[int]) -> None:
        """From MuJoCo's XML, the numbers in an observation, and each control's choices."""
        self.physics = mujoco.MjModel.from_xml_string(model)
        self.description = describe_built_in(
            spaces.Box(-np.inf, np.inf, (observed,), np.float32),
            spaces.MultiDiscrete(list(choices)),
            discount=0.98,
            time_limit=30,
            max_copies=16384,
            step_seconds=3e-5,
            reward_levels=(0.0, 1.0),
        )

    @abstractmethod
    def starts(self, random: np.random.Generator, count: int) -> Floats:
        """The positions in which episodes begin, at rest."""

    @abstractmethod
    def controls(self, actions: Integers, before: Floats) -> Floats:
        """Each actuator's command, and then whether each equality constraint holds."""

    @abstractmethod
    def observe(self, positions: Floats, velocities: Floats, controls: Floats) -> Array: ...

    @abstractmethod
    def check_goal(self, positions: Floats, velocities: Floats) -> tuple[Flags, Flags]:
        """Whether each episode is over, and whether it succeeded, from [copy, substep, joint]."""

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        return ArmBatch(self, copies, render_mode)


class ArmBatch(AutoresetBatch):
    """Copies of an arm task, which MuJoCo steps in one call, on every core."""

    def __init__(self, task: ArmTask, count: int, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._task, model = task, task.physics
        threads = max(min(os.cpu_count() or 1, count // _COPIES_PER_THREAD), 1)
        self._rollout = Rollout(nthread=threads if threads > 1 else 0)
        self._workspaces = [mujoco.MjData(model) for _ in range(threads)]
        self._positions, self._velocities = slice(1, 1 + model.nq), slice(1 + model.nq, None)
        self._states = np.zeros((count, 1 + model.nq + model.nv))
        self._controls = np.zeros((count, model.nu + model.neq))
        self._elapsed, self._random = np.zeros(count, int), np.random.default_rng()

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._states[copies] = self._elapsed[copies] = self._controls[copies] = 0
        self._states[copies, self._positions] = self._task.starts(self._random, len(copies))
        self._controls[copies, self._task.physics.nu :] = 1
        return Outcome([self._observe()])

    def step(self, actions: Batch) -> Outcome:
        task = self._task
        self._controls = task.controls(actions[0], self._controls)
        inputs = task.physics, self._workspaces, self._states, self._controls[:, None]
        paths, _ = self._rollout.rollout(*inputs, control_spec=_CONTROLS, nstep=task.substeps)
        self._states, self._elapsed = paths[:, -1].copy(), self._elapsed + 1
        over, won = task.check_goal(paths[:, :, self._positions], paths[:, :, self._velocities])
        reasons = ending_reasons(over, self._elapsed >= task.description.time_limit)
        self.keep_final_frame(ended := np.flatnonzero(reasons))
        outcome = Outcome([self._observe()], won.astype(np.uint8))
        if len(ended):
            outcome.endings = Endings(ended, reasons[ended], [outcome.observations[0][ended]])
            outcome.observations = self.restart(ended, None, {}).observations
        return outcome

    def render(self) -> Array:
        """A view from the side, drawn here so that no graphics driver is needed."""
        model, data, canvas = self._task.physics, self._workspaces[0], Canvas(*self._task.view)
        data.qpos[:] = self._states[0, self._positions]
        mujoco.mj_kinematics(model, data)
        for geom in range(model.ngeom):
            colour = "#" + (255 * model.geom_rgba[geom, :3]).astype(np.uint8).tobytes().hex()
            centre, size = data.geom_xpos[geom, ::2], model.geom_size[geom]
            across, _, along = data.geom_xmat[geom].reshape(3, 3)[::2].T * size[:, None]
            if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_BOX:
                corners = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) @ [across, along]
                canvas.polygon(centre + corners, colour)
            else:  # a capsule, or a sphere, which is one with no length
                half = data.geom_xmat[geom].reshape(3, 3)[::2, 2] * size[1]
                canvas.line([centre - half, centre + half], colour, 2 * size[0])
                for end in centre - half, centre + half:
                    canvas.disc(end, size[0], colour)
        return canvas.pixels()

    def close(self) -> None:
        self._rollout.close()

    def _observe(self) -> Array:
        positions, velocities = self._states[:, self._positions], self._states[:, self._velocities]
        return self._task.observe(positions, velocities, self._controls).astype(np.float32)
