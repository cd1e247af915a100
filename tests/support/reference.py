"""python -m tests.support.reference CHECKPOINT EDGE TOKENS: transformers' own greedy answer about the red circle."""

import json
import sys

import torch
import transformers

from vlmconvert.core.images import shape_image
from vlmconvert.runtime.scenarios import ONE_IMAGE

folder, edge, tokens = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
processor = transformers.AutoProcessor.from_pretrained(folder)
if transformers.AutoConfig.from_pretrained(folder).model_type == "qwen3_omni_moe":  # the rest of it speaks
    model = transformers.Qwen3OmniMoeForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).thinker
else:
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
if model.config.model_type in ("idefics3", "smolvlm"):  # transformers 4.57 numbers the patches 0, 0, 1 and so on
    table = model.model.vision_model.embeddings.position_embedding
    table.register_forward_pre_hook(lambda _, ids: (torch.arange(table.num_embeddings).expand_as(ids[0]),))
picture = shape_image(*ONE_IMAGE.images[0], (edge, edge))
if model.config.model_type == "got_ocr2":  # its processor writes the prompt for the task `OCR:`
    inputs = processor(picture, return_tensors="pt")
elif model.config.model_type == "deepseek_ocr2":
    inputs = processor(text=f"<image>\n{ONE_IMAGE.text}", images=[picture], return_tensors="pt")
else:
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": ONE_IMAGE.text}]}
    prompt = processor.apply_chat_template([message], add_generation_prompt=True)
    lacks_start = not prompt.startswith(processor.tokenizer.bos_token or "\0")
    inputs = processor(text=prompt, images=[picture], add_special_tokens=lacks_start, return_tensors="pt")
output = model.generate(**inputs.to(torch.float32), max_new_tokens=tokens, do_sample=False)
print(json.dumps(output[0, inputs["input_ids"].shape[1] :].tolist()))
