"""Each module's `run` measures one thing, beside its peer where it has one."""
