"""Gymnasium's environments, single and vector."""
