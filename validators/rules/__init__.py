"""The rules, in the order that they run: a cause comes before its consequences."""

import importlib

from ..rule import Rule

_MODULES = (
    *("files", "weight_files", "support", "parameters", "rewrites", "shapes", "preprocessing", "corrections"),
    *("tokenizer", "template", "prompt_budget", "static", "npu", "memory_fit", "load_settings", "server_graph"),
    *("integrity", "compiling", "generation", "paths", "accuracy"),
)
_IMPORTED = [importlib.import_module(f"{__name__}.{name}") for name in _MODULES]
RULES = tuple(value for module in _IMPORTED for value in vars(module).values() if isinstance(value, Rule))
RULE_WORDS = [word for rule in RULES for word in (rule.code, rule.name)]

GROUPS = {
    "FILE": "Files",
    "RT": "Runtime",
    "PARAM": "Undeclared parameters",
    "SHAPE": "Shapes",
    "TOK": "Tokenizer",
    "PROMPT": "Template and prompt length",
    "STATIC": "Static graphs",
    "NPU": "NPU",
    "MEM": "Memory",
    "SET": "Load settings",
    "RUN": "Generation",
    "PATH": "Right answers on each path",
    "QUAL": "Quality",
}
