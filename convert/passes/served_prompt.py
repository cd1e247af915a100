"""Take out the line ends that OVMS puts around an image. The tokenizer's conversion applies `chat/served.jinja`."""

from functools import partial

from vlmconvert.kinds import Correction

from .model import Pass, if_needed

_NAME = Correction.SERVED_PROMPT


SERVED_PROMPT = Pass(
    name=_NAME.value,
    purpose="a request to OVMS gets the source's prompt",
    submodels=(),
    settings_for=partial(if_needed, _NAME),
)
