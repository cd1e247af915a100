"""Compile graphs with Intel's NPU compiler, which needs no NPU."""
