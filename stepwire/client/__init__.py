"""The client of an environment service: remote, in a child process, or in this process."""
