"""How a model is built. Each value is the word that commands and manifests use."""

from enum import StrEnum

AUTO = "auto"
"""In place of an engine or a weight format, it leaves the choice to vlmconvert."""


class Engine(StrEnum):
    STREAM = "stream"
    OPTIMUM = "optimum"


class Checks(StrEnum):
    """Each level includes those before it."""

    STATIC = "static"
    RUN = "run"
    QUALITY = "quality"
