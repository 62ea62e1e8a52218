"""Finite Markov decision processes: gridworlds and tables of transitions."""
