"""Drawing, for the built-in environments."""
