"""The programs that `usage` and a model card print."""
