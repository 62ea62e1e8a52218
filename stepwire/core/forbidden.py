"""The refusal of an action that a device's mask forbids, on either side of the wire."""

from stepwire.core.arrays import Batch, Flags
from stepwire.core.description import Description
from stepwire.errors import InvalidInputError


def refuse_masked(description: Description, masks: Flags | None, actions: Batch) -> None:
    if masks is not None and not description.masking.allows(masks, actions).all():
        action = description.actions.unstack(actions)[0]
        raise InvalidInputError(f"the device's mask forbids the action {action}, so it did not run")
