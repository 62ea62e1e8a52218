"""An arm flips a pancake in a pan."""

import numpy as np

from env_service.envs.arms.arm import ArmTask
from stepwire.core.arrays import Array, Flags, Floats, Integers
from stepwire.core.validation import Fields

_FOREARM, _HANDLE, _PAN = 0.4, 0.25, 0.15  # metres; the last is half the pan's width
_TOP_SPEEDS = np.array([3.0, 5.0])  # radians a second
_MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <joint axis="0 -1 0" armature="0.02"/>
    <geom type="capsule" contype="0" conaffinity="0" solref="0.01 1" rgba="0.18 0.44 0.87 1"/>
    <velocity kv="20" forcerange="-60 60"/>
    <default class="pan"><geom size="0.008" conaffinity="1" rgba="0.22 0.26 0.31 1"/></default>
    <default class="rim">
      <geom type="sphere" size="0.008" mass="0.01" contype="1" rgba="0.91 0.64 0.24 1"/>
    </default>
  </default>
  <worldbody>
    <geom fromto="0 0 -0.6 0 0 0" size="0.03" rgba="0.85 0.87 0.89 1"/>
    <body gravcomp="1">
      <joint name="elbow" range="-0.5 0.5"/>
      <geom fromto="0 0 0 0.4 0 0" size="0.025" mass="0.8"/>
      <body pos="0.4 0 0" gravcomp="1">
        <joint name="wrist" range="-0.7 0.7"/>
        <geom class="pan" fromto="0 0 0 0.1 0 0" conaffinity="0" mass="0.1"/>
        <geom class="pan" fromto="0.1 0 0 0.4 0 0" mass="0.3"/>
        <geom class="pan" fromto="0.1 0 0 0.07 0 0.04" mass="0.02"/>
        <geom class="pan" fromto="0.4 0 0 0.43 0 0.04" mass="0.02"/>
      </body>
    </body>
    <body>
      <joint type="slide" axis="1 0 0" armature="0"/>
      <joint type="slide" axis="0 0 1" armature="0"/>
      <joint armature="0"/>
      <geom class="rim" pos="-0.06 0 0"/>
      <geom class="rim" pos="0.06 0 0"/>
      <geom type="box" pos="0 0 0.004" size="0.06 0.06 0.004" mass="0.02" rgba="0.96 0.83 0.52 1"/>
      <geom type="box" pos="0 0 -0.004" size="0.06 0.06 0.004" mass="0.02" rgba="0.6 0.35 0.13 1"/>
    </body>
  </worldbody>
  <actuator><velocity joint="elbow"/><velocity joint="wrist"/></actuator>
</mujoco>
"""


class Pancake(ArmTask):
    """Toss a pancake so that it comes to lie in the pan on its other side.

    An action turns the elbow and the wrist each down, not at all, or up. It sees their angles, the
    pancake's position and angle relative to the pan, and the velocities of all five.
    """

    view = -0.15, -0.55, 1.4, 1.4

    def __init__(self, options: Fields) -> None:
        super().__init__(_MODEL, observed=10, choices=[3, 3])

    def starts(self, random: np.random.Generator, count: int) -> Floats:
        elbow, tilt, along = random.uniform([-0.25, -0.1, -0.06], [0.1, 0.1, 0.06], (count, 3)).T
        position = _FOREARM * np.exp(1j * elbow) + (_HANDLE + along + 0.016j) * np.exp(1j * tilt)
        return np.column_stack([elbow, tilt - elbow, position.real, position.imag, tilt])

    def controls(self, actions: Integers, before: Floats) -> Floats:
        return (actions - 1.0) * _TOP_SPEEDS

    def observe(self, positions: Floats, velocities: Floats, controls: Floats) -> Array:
        position, turn = _in_pan_frame(positions)
        return np.column_stack([positions[:, :2], position.real, position.imag, turn, velocities])

    def check_goal(self, positions: Floats, velocities: Floats) -> tuple[Flags, Flags]:
        """Success is lying flipped in a nearly level pan, for the whole of a step."""
        position, turn = _in_pan_frame(positions)
        inside = (np.abs(position.real) < _PAN) & (np.abs(position.imag - 0.016) < 0.025)
        level = np.abs(positions[..., 0] + positions[..., 1]) < 0.6
        won = (inside & level & (np.cos(turn) < -0.9)).all(axis=1)
        fallen = (position.imag[:, -1] < -0.1) | (np.abs(position.real[:, -1]) > 0.5)
        return won | fallen, won


def _in_pan_frame(positions: Floats) -> tuple[Array, Floats]:
    """The pancake's offset from the pan's middle, as along + up * 1j, and its angle to the pan."""
    elbow, wrist, x, z, angle = np.moveaxis(positions, -1, 0)
    from_wrist = x + 1j * z - _FOREARM * np.exp(1j * elbow)
    return from_wrist * np.exp(-1j * (elbow + wrist)) - _HANDLE, angle - elbow - wrist
