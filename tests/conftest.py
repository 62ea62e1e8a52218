import hashlib
import os
from pathlib import Path

ROOT = Path(__file__).parent.parent

# Numba's cache notices neither bounds checks nor an edit to a helper in another file.
_helpers = [
    source
    for package in ("stepwire", "env_service", "agent_service")
    for path in sorted((ROOT / package).rglob("*.py"))
    if "@inlined" in (source := path.read_text())
]
_key = hashlib.sha1("".join([*_helpers, os.getenv("NUMBA_BOUNDSCHECK", "")]).encode()).hexdigest()
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".cache" / f"numba-{_key[:12]}")
os.environ["PYTHONPATH"] = str(ROOT)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from tests import custom  # noqa: E402
from tests.processes import serving  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPWIRE_STATE_DIR", str(tmp_path / ".state"))


@pytest.fixture(scope="session")
def address():
    """A service in a process of its own, which also offers everything in tests/custom.py."""
    with serving(*(f"{name}=tests.custom:{name}" for name in custom.NAMES)) as service:
        yield service.address


@pytest.fixture
def shared_data():
    path = ROOT.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the public data is not at ../shared/data")
    return path
