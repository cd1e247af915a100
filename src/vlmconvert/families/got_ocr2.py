"""GOT-OCR 2. It reads the text of an image, and the user's words choose the task, as `OCR:` does."""

from vlmconvert.families._facts import Family, Window
from vlmconvert.families._submodels import PLAIN

RELATIVE_POSITIONS = r"\.rel_pos_[hw]$"
"""SAM's encoder scales these tables to its windows."""
_TEMPLATE = """\
<|im_start|>system
You should follow the instructions carefully and explain your answers in detail.<|im_end|>
{%- for message in messages %}<|im_start|>{{ message['role'] + '\\n' }}
{%- set content = message['content'] %}
{%- for part in ([{'type': 'text', 'text': content}] if content is string else content) %}
{%- if part['type'] == 'image' %}<img>{{ '<imgpad>' * 256 }}</img>{{ '\\n' }}
{%- elif message['role'] == 'user' %} {{ part['text'] | trim }} {% else %}{{ part['text'] }}{% endif %}
{%- endfor %}<|im_end|>
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"""

FAMILY = Family(
    "got_ocr2",
    "GOT-OCR 2",
    PLAIN,
    transformers=Window(highest="4.57.6"),
    generic_form="on request",
    optimum_needs_template=False,
    default_template=_TEMPLATE,
    generic_template=_TEMPLATE.replace(" * 256", ""),
    computed_tensors=RELATIVE_POSITIONS,
    has_regular_layers=False,
    processor_needs_image=True,
    tied_by_default=True,
    evidence="random weights",
)
