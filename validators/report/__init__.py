"""What a validation found, and how that is shown."""
