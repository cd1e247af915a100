"""The work behind the rules: workers, and the figures of a report. Only the engine starts it."""
