"""Text from strangers, made safe to show."""

import re

# C0 and C1 controls, line and paragraph separators, direction overrides, lone surrogates, and tags,
# which show as nothing and which a model reads.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    """Escape whatever could end the line, move the cursor or reorder the text of a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
