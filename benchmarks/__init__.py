"""Speed and memory, measured side by side with optimum-cli. `make bench` runs them."""
