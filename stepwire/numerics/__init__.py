"""Numba kernels and random numbers that both services use."""
