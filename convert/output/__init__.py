"""Finish a directory, record what it holds, and put it in place without losing a file."""
