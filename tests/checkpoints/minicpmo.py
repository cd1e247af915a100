"""MiniCPM-V's checkpoint, with audio tensors and the code of MiniCPM-o's stand-in."""

import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from tests.checkpoints import minicpmv, standins
from tests.support.files import edit_json

CLASSES = {
    "AutoConfig": "minicpmo_parts.MiniCPMOStandinConfig",
    "AutoModelForCausalLM": "minicpmo.MiniCPMOStandin",
}
PROCESSOR = {"AutoProcessor": "minicpmo_parts.MiniCPMOStandinProcessor"}


def create(folder):
    minicpmv.create(folder)
    for module in Path(standins.__file__).parent.glob("minicpmo*.py"):
        shutil.copy(module, folder)
    weights = folder / "model.safetensors"
    audio = {
        name: torch.ones(4, 4)
        for name in ("apm.layers.0.fc1.weight", "audio_projection_layer.weight", "tts.head.weight")
    }
    save_file({name: values.clone() for name, values in load_file(weights).items()} | audio, weights, {"format": "pt"})
    edit_json(folder / "config.json", model_type="minicpmo", auto_map=CLASSES, init_audio=True, init_tts=True)
    edit_json(folder / "preprocessor_config.json", auto_map=PROCESSOR, processor_class="MiniCPMOStandinProcessor")
