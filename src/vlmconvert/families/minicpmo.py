"""MiniCPM-o, of which the export keeps the image and text parts."""

from dataclasses import replace

from vlmconvert.families import minicpmv
from vlmconvert.families._facts import Window

# Its code imports them even where it only reads images.
_AUDIO_PACKAGES = (
    *("librosa==0.11.0", "lazy_loader==0.6"),
    *("soundfile==0.14.0", "cffi==2.1.1", "pycparser==3.12"),
    "torchaudio==2.11.1",
)

FAMILY = replace(
    minicpmv.FAMILY,
    model_type="minicpmo",
    title="MiniCPM-o",
    transformers=Window("4.51.0", "4.51.3", pin="4.51.3"),
    packages=_AUDIO_PACKAGES,
    genai_since="2025.3",
    processor_refuses_template=True,
    unexported_tensors=r"^(apm|audio_projection_layer|tts)\.",
    unexported_switches=("init_audio", "init_tts"),
)
