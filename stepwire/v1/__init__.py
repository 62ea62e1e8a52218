"""Stubs generated from proto/stepwire/v1 by `make stubs`."""
