"""Bring weights to their format, with NNCF or with the streaming writer."""
