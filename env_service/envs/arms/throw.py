"""An arm throws a ball at a spot on the floor."""

from typing import Annotated

import numpy as np
from pydantic import Field

from env_service.envs.arms.arm import ArmTask
from stepwire.core.arrays import Array, Flags, Floats, Integers
from stepwire.core.validation import Fields

_SHOULDER_HEIGHT, _LINK, _BALL = 1.0, 0.35, 0.04  # metres
_TOP_SPEED = 5.0  # radians a second
_MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"><flag contact="disable"/></option>
  <default>
    <joint axis="0 -1 0" armature="0.02"/>
    <geom type="capsule" size="0.025" rgba="0.18 0.44 0.87 1"/>
    <velocity kv="6" forcerange="-14 14"/>
  </default>
  <worldbody>
    <geom type="box" pos="2 0 -0.1" size="4 1 0.1" rgba="0.22 0.26 0.31 1"/>
    <geom type="box" pos="{target} 0 -0.03" size="{tolerance} 1 0.035" rgba="0.18 0.62 0.36 1"/>
    <geom fromto="0 0 0 0 0 1" rgba="0.85 0.87 0.89 1"/>
    <body pos="0 0 1">
      <joint name="shoulder" range="-1.8 2.6"/>
      <geom fromto="0 0 0 0 0 -0.35" mass="0.8"/>
      <body name="forearm" pos="0 0 -0.35">
        <joint name="elbow" range="-0.3 2.2"/>
        <geom fromto="0 0 0 0 0 -0.35" size="0.02" mass="0.5"/>
        <site name="hand" pos="0 0 -0.35"/>
      </body>
    </body>
    <body>
      <joint type="slide" axis="1 0 0" armature="0"/>
      <joint type="slide" axis="0 0 1" armature="0"/>
      <geom type="sphere" size="0.04" mass="0.1" rgba="0.91 0.64 0.24 1"/>
      <site name="ball"/>
    </body>
  </worldbody>
  <equality><connect site1="hand" site2="ball" solref="0.01 1"/></equality>
  <actuator><velocity joint="shoulder"/><velocity joint="elbow"/></actuator>
</mujoco>
"""


class ThrowOptions(Fields):
    target: Annotated[float, Field(ge=0.5, le=4)] = 2.0
    """The spot's distance from the arm's stand, in metres."""
    tolerance: Annotated[float, Field(gt=0, le=1)] = 0.25
    """How near to the spot the ball must land, in metres."""


class Throw(ArmTask):
    """Swing a two-jointed arm and let go, so that the ball lands on a spot.

    An action turns the shoulder and the elbow each back, not at all, or forward, and holds or
    releases. It sees their angles and speeds, the ball's position and speed, and if it is held.
    """

    def __init__(self, options: ThrowOptions) -> None:
        super().__init__(_MODEL.format(**options.model_dump()), observed=9, choices=[3, 3, 2])
        self._options = options
        self.view = -1.0, -0.2, max(options.target, 2) + 2, 2.6

    def starts(self, random: np.random.Generator, count: int) -> Floats:
        shoulder, elbow = random.uniform([-1.2, 0.0], [0.0, 0.8], (count, 2)).T
        hand = _LINK * (np.exp(1j * shoulder) + np.exp(1j * (shoulder + elbow)))
        return np.column_stack([shoulder, elbow, hand.imag, _SHOULDER_HEIGHT - hand.real])

    def controls(self, actions: Integers, before: Floats) -> Floats:
        held = before[:, 2] * (actions[:, 2] == 0)
        return np.column_stack([(actions[:, :2] - 1.0) * _TOP_SPEED * held[:, None], held])

    def observe(self, positions: Floats, velocities: Floats, controls: Floats) -> Array:
        return np.column_stack([positions, velocities, controls[:, 2]])

    def check_goal(self, positions: Floats, velocities: Floats) -> tuple[Flags, Flags]:
        down = positions[:, :, 3] <= _BALL
        spots = positions[np.arange(len(down)), down.argmax(axis=1), 2]
        over = down.sum(axis=1) > 0
        return over, over & (np.abs(spots - self._options.target) <= self._options.tolerance)
