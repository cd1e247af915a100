"""The small types that every layer shares. They import nothing else of vlmconvert, and no library."""

from vlmconvert.kinds.builds import AUTO, Checks, Engine
from vlmconvert.kinds.targets import Backend, Device, Runtime

__all__ = ["AUTO", "Backend", "Checks", "Device", "Engine", "Runtime"]
