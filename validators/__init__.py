"""Read a model directory once, run rules over it, rehearse it in a runtime, and report."""
