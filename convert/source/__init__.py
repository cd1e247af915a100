"""The model to convert, as users have it, inspected without its weights and without torch."""
