"""Which files are a model's licence."""

import re

_LICENCE = re.compile(r"(LICEN[CS]E|NOTICE|USE_POLICY)[\w.-]*", re.IGNORECASE)


def is_licence_file(name: str) -> bool:
    return bool(_LICENCE.fullmatch(name))
