"""What the learners on neural networks share. Only `learner` and `optimiser` import JAX."""
