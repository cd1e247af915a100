"""The commands that join several packages: `validate` and `run`."""
