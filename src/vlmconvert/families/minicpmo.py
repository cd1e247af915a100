"""MiniCPM-o, of which the export keeps the image and text parts."""

from dataclasses import replace

from vlmconvert.families import minicpmv
from vlmconvert.families._facts import Window

FAMILY = replace(
    minicpmv.FAMILY,
    model_type="minicpmo",
    title="MiniCPM-o",
    transformers=Window("4.51.0", "4.51.3", pin="4.51.3"),
    genai_since="2025.3",
    evidence="not built here",
)
