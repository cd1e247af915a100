"""python -m tests.support.standin_reference MODULE CHECKPOINT EDGE TOKENS: a stand-in's greedy answer in torch."""

import importlib
import json
import sys

import torch

from vlmconvert.core.images import shape_image
from vlmconvert.runtime.scenarios import ONE_IMAGE

module, folder, edge, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
torch.set_grad_enabled(False)
image = shape_image(*ONE_IMAGE.images[0], (edge, edge))
language, rows = importlib.import_module(f"tests.checkpoints.{module}").prompt_rows(folder, image, ONE_IMAGE.text)
tokens = []
for _ in range(count):
    token = language(inputs_embeds=rows).logits[:, -1:].argmax(-1)
    rows = torch.cat([rows, language.get_input_embeddings()(token)], dim=1)
    tokens.append(int(token))
print(json.dumps(tokens))
