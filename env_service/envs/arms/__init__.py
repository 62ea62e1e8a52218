"""Jointed arms under MuJoCo."""
