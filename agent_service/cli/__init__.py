"""The agent service's commands."""
