"""Many builds at once: what is up to date, what may run side by side, and where."""
