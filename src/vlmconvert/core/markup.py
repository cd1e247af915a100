"""The markup tokens that an answer may hold, such as `<loc_44>`, `</text>` and `<|box_start|>`."""

import re

_ATTRIBUTE = r"""\s++[\w:-]++=(?:"[^"<>]*+"|'[^'<>]*+'|[^\s<>]++)"""
MARKUP = re.compile(rf"<[|｜][^<>\n]*[|｜]>|</?[A-Za-z_][\w:.+#-]*+(?:{_ATTRIBUTE})*+\s*+/?>")


def without_markup(text: str) -> str:
    """A line end takes each token's place, since a space could join the numbers of two cells."""
    return MARKUP.sub("\n", text)
