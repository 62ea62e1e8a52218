"""OpenSpiel's turn-based games."""
