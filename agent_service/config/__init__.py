"""A run's settings, their defaults, and the registry of algorithms."""
