"""For each rule, damage to a real export that it and it alone must find."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support import damage as d
from tests.support.damage import LANGUAGE, MERGER, TEXT, VISION

QWEN = "qwen2_5_vl"
PRE, CONFIG = "preprocessor_config.json", "config.json"
OPTIMUM, OVMS, NPU, RUN = (
    {"runtime": "optimum"},
    {"runtime": "ovms", "ignore": ["SET004"]},
    {"device": "npu", "ignore": ["NPU"]},
    {"run": True},
)
WRONG = "answers otherwise"
MISMATCH = "Eltwise shape infer input shapes dim index: . mismatch"
NOT_STATIC = "to_shape was called on a dynamic shape"
LONG_ANSWER = {"tokens": 100}
"""For damage to a few rows of the prompt, which may not change the first tokens."""
NO_TEMPLATE = d.both(d.template(lambda _: ""), d.remove("chat_template.jinja"))


@dataclass(frozen=True)
class Case:
    rule: str
    name: str
    damage: Callable
    says: str
    proof: str | None = None
    """What the real runtime does with the damage: WRONG, or a pattern of its failure."""
    family: str = "llava"
    target: dict = field(default_factory=dict)
    severity: str = "error"
    observed_with: dict = field(default_factory=dict)
    static: bool = False
    """The damage is to a build with static graphs."""

    def __str__(self):
        return f"{self.rule}-{self.name.replace(' ', '-')}"


def nothing(folder, store):
    pass


def warns(rule, name, damage, says, **more):
    return Case(rule, name, damage, says, severity="warning", **more)


def in_static(rule, name, damage, says, proof):
    return Case(rule, name, damage, says, proof, QWEN, {"ignore": ["FILE012"]}, static=True)


def _rename_pad(data):
    (pad,) = (token for token in data["added_tokens"] if token["content"] == "<pad>")
    pad["content"] = "<tool>"


def _add_tokens(data):
    """As add_tokens does, to a vocabulary that fills its table."""
    vocabulary = data["model"]["vocab"]
    vocabulary |= {token["content"]: token["id"] for token in data["added_tokens"]}
    vocabulary |= {f"unused{id}": id for id in range(len(vocabulary), 512)}
    data["added_tokens"].append(data["added_tokens"][-1] | {"id": 512, "content": "<extra_1>"})


def served(name, old, new, says, severity="error"):
    damage = d.both(d.server_graph, d.text("graph.pbtxt", old, new))
    return Case("SET004", name, damage, says, target={"runtime": "ovms"}, severity=severity)


def gpu(**more):
    return {"device": "gpu", **more}


FLAT, QUOTED = {"MAX_PROMPT_LEN": 2048}, {"DEVICE_PROPERTIES": {"NPU": {"MAX_PROMPT_LEN": "2048"}}}
ENTITIES = '<?xml version="1.0"?><!DOCTYPE net [<!ENTITY a "aaaa">]><net>&a;</net>'
STATIC_PATCHES = d.graph(VISION, lambda model: model.reshape([64, 1176]))
CONTENT = "{{ message['content'] }}"

CASES = [
    Case(
        "FILE001",
        "merger",
        d.remove(f"{MERGER}.*"),
        "merger submodel",
        "Could not open the file|Segmentation fault",
        QWEN,
    ),
    Case(
        "FILE001",
        "tokenizer",
        d.remove("openvino_*tokenizer.*"),
        "need both tokenizer IRs",
        "openvino_tokenizer.xml was not provided",
    ),
    Case("FILE001", "preprocessor", d.remove(PRE), "it says how images are prepared", WRONG, QWEN),
    Case("FILE001", "config", d.remove(CONFIG), "read the family"),
    Case("FILE001", "everything", d.remove("openvino_*"), "no OpenVINO model"),
    warns("FILE001", "tokenizer for optimum", d.remove("openvino_*tokenizer.*"), "tokenizer IRs", target=OPTIMUM),
    Case(
        "FILE002",
        "two pointers",
        d.both(d.write(f"{LANGUAGE}.bin", d.LFS_POINTER), d.write(f"{TEXT}.bin", d.LFS_POINTER)),
        f"{LANGUAGE}.bin and {TEXT}.bin",
        "Incorrect weights in bin file",
    ),
    Case("FILE003", "short graph", d.cut(f"{LANGUAGE}.xml"), "is cut short", "Error parsing start element"),
    Case("FILE003", "short config", d.cut(CONFIG), "not valid JSON", "parse error"),
    Case("FILE003", "entities", d.write(f"{VISION}.xml", ENTITIES), "XML entities"),
    Case("FILE003", "past the limit", d.write("chat_template.jinja", "a" * (2 << 20)), "limit of 1 MiB"),
    Case("FILE004", "utf16", d.encode(CONFIG, "utf-16"), "UTF-16", "can't decode byte 0xff"),
    Case("FILE004", "infinity", d.setting(CONFIG, limit=float("inf")), "Infinity", "parse error"),
    Case("FILE004", "mark", d.encode(CONFIG, "utf-8-sig"), "byte order mark", "valid JSON|BOM", target=OPTIMUM),
    Case("FILE005", "size as text", d.setting(PRE, patch_size="14"), "patch_size is '14'", "type must be number", QWEN),
    Case("FILE005", "no model type", d.setting(CONFIG, model_type=None), "model_type is absent", "model_type"),
    Case(
        "FILE006",
        "phi3",
        d.setting(CONFIG, sub_GN=None, glb_GN=None),
        "sub_GN is absent",
        WRONG,
        "phi3_v",
        observed_with=LONG_ANSWER,
    ),
    Case("FILE006", "llava next", d.setting(CONFIG, image_newline=[0.0] * 128), "all zero", WRONG, "llava_next"),
    Case(
        "FILE007",
        "other bin",
        d.borrow(QWEN, f"{LANGUAGE}.bin"),
        "does not belong to its graph",
        "While validating node|Incorrect weights",
    ),
    Case("FILE001", "no vocabulary", d.remove("tokenizer.json"), "vocabulary", target=OPTIMUM),
    Case("FILE003", "shape past size", d.text(f"{LANGUAGE}.xml", 'shape="128, 128"', 'shape="256, 128"', 1), "bytes"),
    Case("FILE005", "small resize", d.setting(PRE, size={"shortest_edge": 20}), "size.shortest_edge is 20"),
    Case(
        "FILE005",
        "no window",
        d.text(CONFIG, '"window_size": ', '"window_size": 0, "was": '),
        "window_size is 0",
        family="qwen2_5_vl",
    ),
    Case("FILE008", "wild offset", d.text(f"{LANGUAGE}.xml", 'offset="0"', f'offset="{10**17}"', 1), "graph needs"),
    Case("FILE008", "short bin", d.cut(f"{LANGUAGE}.bin"), "its graph needs", "Incorrect weights in bin file"),
    Case("FILE009", "text embeddings", d.fill_matrix(TEXT, b"\0"), "131 kB of weights are zero", WRONG),
    Case("FILE009", "a hole", d.fill_matrix(VISION, b"\0", 20000), "20.0 kB", WRONG, target={"all_weights": True}),
    Case("FILE010", "nan", d.fill_matrix(LANGUAGE, b"\x00\x7e", 2), "NaN or infinity", WRONG),
    warns("FILE011", "not a manifest", d.write("vlmconvert.json", "[]"), "JSON object"),
    Case(
        "FILE012", "other weights", d.both(d.add_manifest, d.fill_matrix(TEXT, b"\x01\x3c\x07\xb8")), "SHA-256", WRONG
    ),
    Case(
        "RT001",
        "smolvlm",
        nothing,
        "no support for optimum-intel's export of idefics3",
        "Unsupported 'idefics3'",
        "idefics3",
        {"runtime": "genai"},
    ),
    Case("SHAPE009", "fed positions", nothing, "up and left by one", family="idefics3"),
    Case(
        "SET005",
        "text for a number",
        d.setting("generation_config.json", temperature="0.7"),
        "needs a number",
        "type must be number",
    ),
    Case("RT001", "optimum on npu", nothing, "cannot make", target={**NPU, **OPTIMUM}),
    Case(
        "RT001",
        "old runtime",
        nothing,
        "2025.2 or later",
        None,
        QWEN,
        {"runtime_version": "2025.1", "ignore": ["RT002", "RT004"]},
    ),
    Case(
        "RT002",
        "old runtime",
        nothing,
        "written by openvino-tokenizers 2026.4",
        target={"runtime_version": "2025.4", "ignore": ["RT004"]},
    ),
    warns(
        "RT004",
        "later release",
        d.text(f"{LANGUAGE}.xml", '<Runtime_version value="2026.4', '<Runtime_version value="2027.1'),
        "OpenVINO 2027.1 wrote 1 graph here",
    ),
    Case("RT003", "new family", d.setting(CONFIG, model_type="novel_vl"), "only the general rules", severity="note"),
    Case(
        "PARAM001",
        "edge",
        d.text(f"{LANGUAGE}.xml", 'from-layer="0"', 'from-layer="99999"'),
        "layer 99999",
        "Cannot create +layer",
    ),
    Case("PARAM002", "stateless", d.stateless, "takes its cache as 4 inputs", "beam_idx was not found"),
    Case(
        "PARAM003",
        "no assign",
        d.unpaired_state,
        "1 ReadValue and 0 Assign",
        "doesn't have sibling output",
        observed_with={"backend": "SDPA"},
    ),
    Case(
        "PARAM004",
        "renamed",
        d.text(f"{VISION}.xml", "pixel_values", "images"),
        "It takes images",
        "Port for tensor name",
    ),
    Case("PARAM005", "extra input", d.extra_input, "takes temperature", MISMATCH),
    Case("PARAM006", "npu", d.static_language, "[1,64,128]", r"expecting \[1,64,128\]", target=NPU),
    warns("PARAM006", "cpu", d.static_language, "[1,64,128]"),
    Case("PARAM007", "ovms", d.eager_attention, "no ScaledDot", "No ScaledDotProductAttention operation", target=OVMS),
    warns("PARAM007", "genai", d.eager_attention, "no ScaledDot"),
    Case(
        "PARAM008", "beam", d.reads_input("beam_idx"), "reads beam_idx", "undeclared parameters.*beam_idx", target=OVMS
    ),
    Case(
        "PARAM008",
        "mask",
        d.reads_input("attention_mask"),
        "reads attention_mask",
        "undeclared parameters.*attention_mask",
        target=OVMS,
    ),
    Case(
        "PARAM009",
        "cache",
        d.reads_cache,
        "reads past_key_values.1.value",
        "undeclared parameters.*past_key_values.1.value",
        target=NPU,
    ),
    Case(
        "PARAM009", "beam", d.reads_input("beam_idx"), "reads beam_idx", "undeclared parameters.*beam_idx", target=NPU
    ),
    Case("PARAM010", "bias", d.reads_input("inputs_embeds"), "follows the output layer", "CutLMHead", target=NPU),
    warns("PARAM009", "chunked", d.reads_cache, "past_key_values.1.value", target={**NPU, "max_prompt_len": 2048}),
    Case("SHAPE001", "f16 output", d.half_precision_vision, "f16 [?,16,128]", "f16, is not representable"),
    Case(
        "SHAPE001",
        "positions",
        d.borrow("llava", f"{LANGUAGE}.xml", f"{LANGUAGE}.bin"),
        "position_ids is i64 [?,?]",
        "incompatible with provided dimensions: .3, ",
        QWEN,
    ),
    Case("SHAPE002", "narrow text", d.embedding_table(512, 96), "have 96 values", MISMATCH),
    Case("SHAPE003", "short table", d.embedding_table(256, 128), "256 rows", WRONG),
    warns("SHAPE004", "layers", d.setting(CONFIG, text_config__num_hidden_layers=28), "is 28, but the graph has 2"),
    warns("SHAPE004", "heads", d.setting(CONFIG, text_config__num_key_value_heads=4), "is 4, but the graph has 2"),
    Case("SHAPE005", "patch", d.setting(PRE, patch_size=16), "16 pixels along a patch", MISMATCH, QWEN),
    Case(
        "SHAPE005",
        "merge",
        d.setting(PRE, merge_size=4),
        "but the graphs have 4",
        MISMATCH,
        QWEN,
    ),
    Case(
        "SHAPE005",
        "absent patch",
        d.setting(PRE, patch_size=None),
        "absent, so a default",
        "does not match weighted_sum shape",
        "qwen3_vl",
    ),
    Case(
        "SHAPE005", "bare crop", d.setting(PRE, crop_size=56), "576 patches in a tile, but the graphs have 16", MISMATCH
    ),
    Case(
        "SHAPE006",
        "static qwen",
        d.graph(MERGER, lambda m: m.reshape({"hidden_states": [64, 64]})),
        "[64,64]",
        r"model input \(shape=\[64,64\]\)",
        QWEN,
    ),
    Case(
        "SHAPE006", "static patches", STATIC_PATCHES, "[64,1176]", r"model input \(shape=\[64,1176\]\)", QWEN, OPTIMUM
    ),
    warns("SHAPE006", "static patches in genai", STATIC_PATCHES, "[64,1176]", family=QWEN),
    Case(
        "SHAPE006", "static text", d.graph(TEXT, lambda m: m.reshape([1, 8])), "[1,8]", r"model input \(shape=\[1,8\]\)"
    ),
    Case("SHAPE007", "no mean", d.setting(PRE, image_mean=None, image_std=None), "GenAI takes 0", WRONG),
    Case("SHAPE007", "no rescaling", d.setting(PRE, do_rescale=False), "divides them by 255"),
    warns("SHAPE007", "bare size", d.setting(PRE, size=56), "GenAI takes 336"),
    warns("SHAPE007", "no grids", d.setting(PRE, image_grid_pinpoints=None), "336-pixel", family="llava_next"),
    warns("SHAPE007", "no slices", d.setting(PRE, max_slice_nums=None), "GenAI takes 0", family="minicpmv"),
    warns("SHAPE008", "two copies", d.setting("processor_config.json", image_processor={"size": 99}), "but 99 in"),
    Case(
        "TOK001",
        "unknown op",
        d.text("openvino_tokenizer.xml", '"BPETokenizer"', '"NextTokenizer"'),
        "NextTokenizer",
        "Cannot create NextTokenizer",
    ),
    Case("TOK002", "other ids", d.retokenized(d.rotate_words, original=False), "plain English", WRONG),
    Case(
        "TOK003",
        "other text",
        d.retokenized(d.rotate_words, original=False, ir=["openvino_detokenizer"]),
        "decodes",
        WRONG,
    ),
    warns(
        "TOK010",
        "other model",
        d.retokenized(_rename_pad, original=False, ir=["openvino_detokenizer"]),
        "special tokens <pad>",
    ),
    warns("TOK004", "added later", d.retokenized(_add_tokens, ir=()), "added tokens <extra_"),
    Case(
        "TOK004",
        "past the table",
        d.retokenized(d.move_specials_past_table),
        "has 512 rows",
        WRONG,
        target={"ignore": ["TOK006", "TOK007"]},
        observed_with=LONG_ANSWER,
    ),
    Case(
        "TOK005",
        "no image token",
        d.retokenized(d.drop_image_token),
        "<image> must be one token",
        WRONG,
    ),
    Case(
        "TOK006",
        "other id",
        d.setting(CONFIG, image_token_index=7),
        "is 7",
        "number of image tokens is 0",
        target=OPTIMUM,
    ),
    Case("TOK007", "other stop", d.setting("generation_config.json", eos_token_id=2), "ends a turn with </s>"),
    Case("TOK008", "truncation", d.always_truncates, "comes out as 19", WRONG),
    warns("TOK009", "two starts", nothing, "in OVMS, a prompt gets 2 start tokens", family="gemma3"),
    warns("TOK009", "no start", nothing, "a prompt gets 0 start tokens"),
    warns("PROMPT010", "oblong tiles", nothing, "maker's processor", family="phi3_v", target={"image_size": "896x448"}),
    warns("PROMPT010", "other engine", d.template(lambda t: "{{ none }}" + t), "A question in its template"),
    Case(
        "PROMPT011",
        "endless unused copy",
        d.template(lambda t: "{% for a in range(99999) %}" * 3 + "{% endfor %}" * 3 + t, in_ir=False),
        "did not finish",
        target={"ignore": ["PROMPT002"]},
    ),
    Case(
        "PROMPT001",
        "none",
        NO_TEMPLATE,
        "No file",
        "[Cc]hat template",
    ),
    warns("PROMPT001", "none in optimum", NO_TEMPLATE, "No file", target=OPTIMUM),
    Case(
        "PROMPT002", "syntax", d.template(lambda t: t + "{% if %}"), "TemplateSyntaxError", "Expected value expression"
    ),
    Case(
        "PROMPT002",
        "endless",
        d.template(lambda t: "{% for a in range(99999) %}" * 3 + "{% endfor %}" * 3 + t),
        "after 5 s",
    ),
    Case(
        "PROMPT002",
        "escape",
        d.template(lambda t: "{{ ''.__class__.__mro__[1] }}" + t),
        "SecurityError",
        target=OPTIMUM,
    ),
    Case(
        "PROMPT003",
        "filter",
        d.template(lambda t: t.replace("['role']", "['role'] | center(12)")),
        "center",
        "Minja failed",
    ),
    warns("PROMPT004", "edited file", d.template(lambda t: "Be brief. " + t, in_ir=False), "Be brief."),
    Case(
        "PROMPT005",
        "doubled",
        d.template(lambda t: t.replace(CONTENT, CONTENT * 2)),
        "2 times",
        r"does not match image pad tokens in prompt \(512\)",
        QWEN,
    ),
    Case(
        "PROMPT005",
        "dropped",
        d.template(lambda t: t.replace("<image>", "")),
        "0 times",
        "Found 0 <image> tokens",
        "idefics3",
    ),
    Case(
        "PROMPT006",
        "queries",
        d.setting(CONFIG, query_num=64),
        "outputs 16 image tokens",
        WRONG,
        "minicpmv",
    ),
    Case(
        "PROMPT006",
        "tile rows",
        d.setting("processor_config.json", image_seq_len=8),
        "outputs 16 image tokens",
        None,
        "idefics3",
    ),
    warns("PROMPT007", "counted turns", d.template(lambda t: "{{ messages | length }}" + t), "first turn's prompt"),
    Case(
        "PROMPT008",
        "npu",
        d.setting(PRE, max_pixels=12845056),
        "2,306 tokens",
        "up to 1024 tokens",
        QWEN,
        {**NPU, "image_size": "1344x1344"},
        observed_with={"size": (1344, 1344)},
    ),
    Case(
        "PROMPT008",
        "context",
        d.setting(CONFIG, text_config__max_position_embeddings=256),
        "context length is 256",
        None,
        QWEN,
    ),
    warns(
        "PROMPT009",
        "phone photo",
        d.setting(PRE, max_pixels=12845056),
        "the prompt limit is 1,024",
        family=QWEN,
        target=NPU,
    ),
    warns("NPU002", "fp16", nothing, "not fp16", target={"device": "npu"}),
    in_static(
        "STATIC001", "no decode", d.remove("static/language_decode.xml"), "lacks static/language_decode.xml", NOT_STATIC
    ),
    in_static(
        "STATIC002",
        "other weights",
        d.graph(MERGER, d.compressed),
        "are not where",
        "Incorrect weights in bin file|Axis \\d+ out of the tensor rank range",
    ),
    in_static(
        "STATIC003",
        "dynamic",
        d.text("static/language_prefill.xml", 'shape="1,1024"', 'shape="1,?"'),
        "[1,?]",
        NOT_STATIC,
    ),
    in_static(
        "STATIC004",
        "other cap",
        d.both(
            d.setting(PRE, max_pixels=12544), d.remove("static/merger.xml"), d.setting("static/shapes.json", weights={})
        ),
        "but the settings give",
        r"got \[48,1176\] expecting \[384,1176\]",
    ),
    Case(
        "MEM001",
        "too many images",
        nothing,
        "With 16 images of 448x448",
        None,
        QWEN,
        gpu(memory="320MB", concurrency=16),
    ),
    Case(
        "MEM002",
        "large weight",
        d.embedding_table(512, 128),
        "One weight takes 262 kB",
        target=gpu(max_allocation="200kB"),
    ),
    warns(
        "MEM002",
        "phone photo",
        d.setting(PRE, max_pixels=12845056),
        "attention mask takes",
        family=QWEN,
        target=gpu(ignore=["PROMPT009"]),
    ),
    warns(
        "SET001",
        "in the graph",
        d.text(f"{LANGUAGE}.xml", 'PRECISION value="f16"', 'PRECISION value="u8"'),
        "is u8",
        target=gpu(),
    ),
    warns(
        "SET001", "given", nothing, "GROUP_SIZE is 32", target=gpu(properties={"DYNAMIC_QUANTIZATION_GROUP_SIZE": 32})
    ),
    warns("SET002", "left behind", lambda folder, _: (folder / "model_cache").mkdir(), "cache of compiled models"),
    Case(
        "SET003",
        "flat",
        nothing,
        "top level",
        "Unsupported property MAX_PROMPT_LEN",
        target={"properties": FLAT},
        observed_with={"extra": FLAT},
    ),
    warns("SET003", "flat on the npu", nothing, "top level", target={**NPU, "properties": FLAT}),
    Case(
        "SET003",
        "quoted",
        nothing,
        "'2048'",
        "Failed to extract MAX_PROMPT_LEN",
        target={**NPU, "properties": QUOTED},
        observed_with={"extra": QUOTED},
    ),
    served("text pipeline", "models_path", "pipeline_type: LM_CB models_path", "pipeline type LM_CB"),
    served("no path", "models_path", "draft_models_path", "no models_path"),
    served("bad json", '"{}"', "'{1}'", "plugin_config that is not valid JSON"),
    served("open brace", "node {", "node { node {", "in line 1"),
    served("unknown field", "models_path", "max_seqs: 2 models_path", 'no field named "max_seqs"'),
    served("quoted enum", "models_path", 'pipeline_type: "VLM" models_path', "PipelineType"),
    served("quoted number", "models_path", 'cache_size: "2" models_path', "integer"),
    served("stated twice", "models_path", 'device: "CPU" models_path', 'multiple "device"'),
    served("unknown parser", "models_path", 'tool_parser: "qwen" models_path', "tool_parser 'qwen'"),
    served("unequal parsers", "models_path", 'tool_parser: "gemma4" reasoning_parser: "qwen3" models_path', "pairs"),
    served("nested property", '"{}"', """'{"MODEL_PROPERTIES": {}}'""", "gives MODEL_PROPERTIES"),
    served("no draft", "models_path", 'draft_device: "CPU" models_path', "without draft_models_path"),
    served("no name", 'name: "LLMExecutor"', "", "no name"),
    served("short batch", "models_path", "dynamic_split_fuse: false models_path", "ends OVMS", "warning"),
    served("no device", 'device: "CPU"', "", "own choice", "warning"),
    served("other device", '"CPU"', '"GPU"', "device is GPU", "warning"),
    warns("RUN007", "noise", d.graph(TEXT, d.noisy), "warm cache", target=RUN),
    warns(
        "RUN006",
        "other graph",
        d.text("static/language_prefill.xml", 'type="Sin"', 'type="Cos"'),
        "but on the CPU it is",
        family=QWEN,
        target={**RUN, "ignore": ["FILE012"]},
        static=True,
    ),
    warns("RUN008", "large activations", d.loud_vision, "reaches", target=gpu(run=True, ignore=["RUN005"])),
    Case("RUN001", "unknown op", d.text(f"{LANGUAGE}.xml", 'type="Swish"', 'type="Swoosh"'), "Swoosh", target=RUN),
    Case("RUN001", "hang", nothing, "without progress", target={**RUN, "timeout": 0.01}),
    Case(
        "RUN002",
        "tree search",
        d.setting("generation_config.json", tree_depth=2),
        "Generating with text only",
        target=RUN,
    ),
    Case("RUN003", "overflow", d.overflowing_vision, "scores are nan", target=RUN),
    Case("RUN004", "blind", d.blind_vision, "two different images", target=RUN),
    Case("RUN005", "no npu", nothing, "this machine has no NPU", target={**NPU, **RUN}, severity="note"),
]

REPAIRED = {
    *("FILE001-tokenizer", "FILE001-tokenizer-for-optimum", "FILE004-utf16", "FILE004-mark", "RT002-old-runtime"),
    *("SHAPE008-two-copies", "TOK001-unknown-op", "TOK002-other-ids", "TOK003-other-text", "TOK007-other-stop"),
    *(
        "TOK010-other-model",
        "TOK008-truncation",
        "TOK009-two-starts",
        "TOK009-no-start",
        "PROMPT004-edited-file",
        "PROMPT008-npu",
    ),
    *("SHAPE009-fed-positions", "SET005-text-for-a-number"),
    *("PROMPT008-context", "PROMPT009-phone-photo", "MEM002-phone-photo"),
}
"""The cases for which `fix` is advised."""
