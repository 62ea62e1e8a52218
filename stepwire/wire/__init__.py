"""Conversions between plain Python objects and the messages of the contract."""
