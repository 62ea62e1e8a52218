"""The pytest fixtures, by the name under which an earlier editable install loads them."""

from stepwire.pytest_plugin import stepwire_address, stepwire_serve

__all__ = ["stepwire_address", "stepwire_serve"]
