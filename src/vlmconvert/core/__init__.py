"""What conversion and validation both stand on: errors, files, the Hub, workers and toolchains."""
