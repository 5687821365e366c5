"""How a pinned tool's definition differs from the one that was approved."""

import difflib
import re

from netmesh.store.pins import Definition

_CONTEXT = 6
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_TOKEN = re.compile(r"\s*(?:\w+|[^\w\s])|\s+")


def changes(old: Definition | None, new: Definition | None) -> list[dict[str, str | None]]:
    if old is None or new is None:
        return []
    parts = (part for part in old | new if old.get(part) != new.get(part))
    return [{"part": part, "was": old.get(part), "now": new.get(part)} for part in parts]


def marked(change: dict[str, str | None]) -> str:
    """One change for people: `[-removed-]` and `{+added+}`, with a little of what is around."""
    was, now = (_TOKEN.findall(change[side] or "") for side in ("was", "now"))
    passages = []
    for group in difflib.SequenceMatcher(None, was, now).get_grouped_opcodes(_CONTEXT):
        text = ""
        for kind, start, end, new_start, new_end in group:
            old, new = "".join(was[start:end]), "".join(now[new_start:new_end])
            if kind == "equal":
                text += old
            else:
                text += (old and f"[-{old}-]") + (new and f"{{+{new}+}}")
        passages.append(text)
    return f"{change['part']}: {''.join(map(_visible, ' ... '.join(passages)))}"


def _visible(character: str) -> str:
    """A model reads what a terminal does not draw, such as tags and variation selectors."""
    is_drawn = character.isprintable() and not _BLANK.match(character)
    return character if is_drawn else ascii(character)[1:-1]
