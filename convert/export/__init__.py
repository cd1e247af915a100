"""Jobs that run inside worker processes, where torch, optimum-intel, NNCF and OpenVINO may be imported."""
