"""Write the recipe's `prompt.thinking` into the source's chat template."""

from dataclasses import replace

from ..chat import edits
from ..source.model import Source
from .verdicts import Verdicts

KEY = "prompt.thinking"


def plan_thinking(source: Source, verdicts: Verdicts) -> Source:
    thinking = verdicts.recipe.prompt.thinking
    template = source.template or ""
    has_switch = edits.has_thinking_switch(template)
    if thinking is None:
        if has_switch and source.family.maker_turns_thinking_off:
            verdicts.note(f"The maker's own chat turns thinking off. `{KEY}: false` gives the same prompts.")
        return source
    if has_switch:
        return replace(source, template=edits.with_thinking(template, thinking))
    if thinking or "<think>" in template:
        message = "The chat template has no enable_thinking switch, so thinking cannot be chosen."
        verdicts.refuse(KEY, message, "Remove the key, or use a variant of the model that has the switch.")
    else:
        verdicts.note(f"{KEY} has no effect, since the chat template has no enable_thinking switch.")
    return source
