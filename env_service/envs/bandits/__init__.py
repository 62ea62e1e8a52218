"""Environments whose episodes last one step."""
