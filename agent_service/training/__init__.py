"""Carries out a run: the trainer, its rollout workers, and its checkpoints."""
