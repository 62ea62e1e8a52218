"""The state directory: what this user's services keep between restarts."""

import os
from pathlib import Path

from platformdirs import user_state_path


def state_directory() -> Path:
    """STEPWIRE_STATE_DIR, or the platform's usual place. It may not exist yet."""
    return Path(os.environ.get("STEPWIRE_STATE_DIR") or user_state_path("stepwire"))
