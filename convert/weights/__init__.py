"""Bring a source's weights into reach: download them, and merge or unpack them as they are read or into a folder."""
