"""dm_env_rpc's worlds, each of which is an environment with its options, and joining them."""

from typing import Any

import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1.tensor_utils import pack_tensor

from env_service.adapters.dm_env_rpc.specs import leaf_specs, leaf_type, tensor_spec, unpack
from stepwire.client.service import Service as Client
from stepwire.core.outcome import MASK_KEY, Info
from stepwire.errors import InvalidInputError
from stepwire.gymnasium_env import ServedEnv


class World:
    """What CreateWorld makes: an environment's name and options, and a count of ResetWorlds."""

    def __init__(self, name: str, options: Info) -> None:
        self.name, self.options, self.resets = name, options, 0


class JoinedWorld:
    """One connection's own copy of a world, stepped by dm_env_rpc's rules."""

    def __init__(self, world: World, client: Client, settings: Info) -> None:
        self.world, self._resets = world, world.resets
        self.restart(settings)
        self.env = ServedEnv(client, world.name, world.options)
        description = self.env.description
        observed = leaf_specs(description.observations)
        observed += [tensor_spec("reward", np.float64), tensor_spec("discount", np.float64)]
        if description.has_masks:
            observed.append(tensor_spec(MASK_KEY, np.int8, (description.mask_width,)))
        self.specs = dm.ActionObservationSpecs(
            actions=dict(enumerate(leaf_specs(description.actions), start=1)),
            observations=dict(enumerate(observed, start=1)),
        )

    def restart(self, settings: Info) -> None:
        """The next step starts an episode. The only setting is `seed`."""
        if set(settings) - {"seed"} or not isinstance(settings.get("seed", 0), int):
            raise InvalidInputError("the only setting here is seed, a whole number")
        self._running, self._seed = False, settings.get("seed")

    def step(self, request: Any) -> Any:
        for uid in set(request.requested_observations) - set(self.specs.observations):
            raise InvalidInputError(f"there is no observation {uid}")
        reward, terminated, truncated = 0.0, False, False
        if self._running and self._resets == self.world.resets:
            action = self._action(request.actions)
            observation, reward, terminated, truncated, info = self.env.step(action)
        else:
            (observation, info), self._seed = self.env.reset(seed=self._seed), None
            truncated, self._resets = self._running, self.world.resets
        self._running = not (terminated or truncated)
        layout = self.env.description.observations
        parts = zip(layout.leaves, layout.split(observation), strict=True)
        values = [part.astype(leaf_type(leaf)) for leaf, part in parts]
        values += [np.array(reward), np.array(1.0 - terminated), info.get(MASK_KEY, 0)]
        state = "RUNNING" if self._running else "TERMINATED" if terminated else "INTERRUPTED"
        tensors = {uid: pack_tensor(values[uid - 1]) for uid in request.requested_observations}
        return dm.StepResponse(state=state, observations=tensors)

    def _action(self, tensors: Any) -> Any:
        """The action in these tensors. All are required, since no default is safe."""
        layout = self.env.description.actions
        if set(tensors) != set(self.specs.actions):
            raise InvalidInputError(
                f"actions {sorted(self.specs.actions)} are required, not {sorted(tensors)[:99]}"
            )
        batch = []
        for uid, leaf in enumerate(layout.leaves, start=1):
            value, dtype = unpack(tensors[uid], leaf.size), leaf_type(leaf)
            if (value.dtype, value.shape) != (dtype, leaf.shape):
                raise InvalidInputError(f"{leaf.name} must be {dtype} of shape {leaf.shape}")
            batch.append(leaf.pack(value, 1))
        return layout.unstack(batch)[0]
