"""python -m tests.checkpoints FAMILY FOLDER: write a checkpoint with the transformers on the path."""

import importlib
import sys
from pathlib import Path

import torch

family, folder = sys.argv[1], Path(sys.argv[2])
torch.manual_seed(0)
importlib.import_module(f"tests.checkpoints.{family.replace('-', '_')}").create(folder)
