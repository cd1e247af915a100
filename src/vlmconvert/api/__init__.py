"""The commands that join several packages: `validate`, `evaluate`, `inspect`, `run` and `doctor`."""
