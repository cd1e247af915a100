"""Code that runs inside worker processes, where OpenVINO, GenAI and optimum-intel may be imported."""
