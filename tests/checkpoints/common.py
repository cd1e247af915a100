"""What the small checkpoints share: a tokenizer, a chat template and weights that see the image."""

import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

VOCABULARY = 512
DECODER = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "vocab_size": VOCABULARY,
}
ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "patch_size": 14,
}
SYSTEM = "You answer questions."
NO_THOUGHTS = "<think>\n\n</think>\n\n"
TRAINING_TEXT = (
    "A user shows the assistant a picture and asks what colour the shape in it is. The model answers in one word: "
    "red, green, blue or yellow. Describe the image, count the circles and squares, and read the text on the sign."
)


def byte_pairs(special_tokens):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    trainer.show_progress = False
    tokenizer.train_from_iterator([TRAINING_TEXT], trainer)
    tokenizer.add_special_tokens(special_tokens)
    return tokenizer


def make_tokenizer(special_tokens, template, *, adds_start=False, **named_tokens):
    """With `adds_start` it puts its start token before every text, as the Llama, Phi and Gemma tokenizers do."""
    core = byte_pairs(special_tokens)
    if adds_start:
        start = named_tokens["bos_token"]
        core.post_processor = processors.TemplateProcessing(
            single=f"{start} $A", pair=f"{start} $A {start} $B", special_tokens=[(start, core.token_to_id(start))]
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        chat_template=template,
        model_input_names=["input_ids", "attention_mask"],
        **named_tokens,
    )


def text(literal):
    return "{{ " + json.dumps(literal, ensure_ascii=False) + " }}"


def chat_template(*, before_role, after_role, end_of_turn, image, start="", system="", unless_thinking=""):
    """A template for both forms of content: GenAI passes a string, transformers a list of parts.

    `system` is the message of a conversation that brings none. Without `image`, it reads strings only.
    """
    content = "{{ '' + message['content'] }}"
    if image:
        content = (
            "{% if message['content'] is string %}{{ message['content'] }}{% else %}"
            "{% for part in message['content'] %}"
            "{% if part['type'] == 'image' %}" + text(image) + "{% else %}{{ part['text'] }}{% endif %}"
            "{% endfor %}{% endif %}"
        )
    default_system = text(f"{before_role}system{after_role}{system}{end_of_turn}")
    switch = "{% if enable_thinking is defined and not enable_thinking %}" + text(unless_thinking) + "{% endif %}"
    return "".join(
        [
            text(start),
            "{% if messages[0]['role'] != 'system' %}" + default_system + "{% endif %}" if system else "",
            "{% for message in messages %}",
            text(before_role) + "{{ message['role'] }}" + text(after_role) + content + text(end_of_turn),
            "{% endfor %}",
            "{% if add_generation_prompt %}" + text(f"{before_role}assistant{after_role}"),
            switch if unless_thinking else "",
            "{% endif %}",
        ]
    )


def chatml(image, **traits):
    return chat_template(before_role="<|im_start|>", after_role="\n", end_of_turn="<|im_end|>\n", image=image, **traits)


@torch.no_grad()
def randomize(model, tokenizer, embedding_scale=1.0):
    """Scale by fan-in, since the default initialisation is nearly blind to the image. Values are exact in fp16."""
    generator = torch.Generator().manual_seed(7)
    for name, parameter in sorted(model.named_parameters()):
        noise = torch.randn(parameter.shape, generator=generator)
        if parameter is model.get_input_embeddings().weight:
            value = noise * embedding_scale
        elif parameter.ndim <= 1:
            value = (parameter if name.endswith(("weight", "scale")) else 0) + noise * 0.02
        elif ".experts." in name:
            value = noise / parameter.shape[-1] ** 0.5
        else:
            value = noise / (1 if "position_embedding" in name or name.endswith("_GN") else parameter[0].numel() ** 0.5)
        parameter.copy_(value.half().float())
    head = model.get_output_embeddings().weight
    if head is model.get_input_embeddings().weight:
        return
    # Only plain text can win, so an answer survives the decoding and encoding between chat turns.
    for index in range(len(head)):
        text = tokenizer.decode([index]) if index < len(tokenizer) else ""
        if index in tokenizer.added_tokens_decoder or not (text and text.isascii() and text.isprintable()):
            head[index] = 0


def save(folder, model, processor, *, stop=None, embedding_scale=1.0):
    tokenizer = getattr(processor, "tokenizer", processor)
    randomize(model, tokenizer, embedding_scale)
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=stop or tokenizer.eos_token_id, pad_token_id=tokenizer.pad_token_id
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def save_standin(folder, model, tokenizer, preprocessor):
    """Save a stand-in for remote code, with its module beside the weights as a Hub repository has it."""
    type(model.config).register_for_auto_class()
    type(model).register_for_auto_class("AutoModelForCausalLM")
    save(folder, model, tokenizer)
    settings = {"image_processor_type": "CLIPImageProcessor", **preprocessor}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
