"""Run a model directory in GenAI, in optimum-intel or through its graphs. The runtimes load in workers only."""
