"""python -m tests.support.conversations CHECKPOINT: transformers' own answers to the compared conversations."""

import json
import sys

import torch
import transformers

from vlmconvert.runtime.scenarios import COMPARED, COMPARED_TOKENS


def load(folder, model_type):
    if model_type == "qwen3_omni_moe":  # the rest of it speaks
        return transformers.Qwen3OmniMoeForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).thinker
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    if model_type in ("idefics3", "smolvlm") and transformers.__version__ < "5":  # it numbers the patches 0, 0, 1
        table = model.model.vision_model.embeddings.position_embedding
        table.register_forward_pre_hook(lambda _, ids: (torch.arange(table.num_embeddings).expand_as(ids[0]),))
    if model_type == "muse_glimmer" and transformers.__version__.startswith("5.15."):  # the maker swaps the sides
        embedder = model.model.vision_tower.patch_embedder
        embedder.register_forward_pre_hook(lambda _, given: (given[0], given[1][:, [0, 2, 1]]))
    return model


def inputs_for(processor, model_type, messages, images):
    if model_type == "got_ocr2" and not processor.chat_template:  # its processor writes the prompt for the task `OCR:`
        return processor(images[0], return_tensors="pt")
    if model_type == "deepseek_ocr2":
        return processor(text=f"<image>\n{messages[-1]['content'][-1]['text']}", images=images, return_tensors="pt")
    prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
    if model_type == "lighton_ocr":  # GenAI needs a token between two images
        prompt = prompt.replace("<|image_pad|><", "<|image_pad|>\n<")
    lacks_start = not prompt.startswith(processor.tokenizer.bos_token or "\0")
    if not images:
        return processor.tokenizer(prompt, add_special_tokens=lacks_start, return_tensors="pt")
    return processor(text=prompt, images=images, add_special_tokens=lacks_start, return_tensors="pt").to(torch.float32)


def answers_of(folder):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model_type = transformers.AutoConfig.from_pretrained(folder).model_type
    model = load(folder, model_type)
    takes_one_image = model_type == "deepseek_ocr2" or (model_type == "got_ocr2" and not processor.chat_template)
    answers, messages, images = {}, [], []
    for scenario in COMPARED:
        if not scenario.continues:
            messages, images = [], []
        if scenario.last_answer:
            messages.append({"role": "assistant", "content": [{"type": "text", "text": scenario.last_answer}]})
        new = scenario.draw(None)
        images += new
        messages.append(
            {"role": "user", "content": [*[{"type": "image"}] * len(new), {"type": "text", "text": scenario.text}]}
        )
        if takes_one_image and len(images) != 1:
            continue
        inputs = inputs_for(processor, model_type, messages, images)
        length = inputs["input_ids"].shape[1]
        output = model.generate(**inputs, max_new_tokens=COMPARED_TOKENS, do_sample=False)
        answers[scenario.name] = {"tokens": output[0, length:].tolist(), "prompt_tokens": length}
    return answers


if __name__ == "__main__":
    print(json.dumps(answers_of(sys.argv[1])))
