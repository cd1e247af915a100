"""Compare with the source, calibrate, and search for the settings of `weights: auto`."""
