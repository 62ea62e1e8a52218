"""A run on disk: its folder, its formats, and its exports."""
