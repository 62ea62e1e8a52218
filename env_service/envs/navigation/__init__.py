"""Robots and cars that move in the plane."""
