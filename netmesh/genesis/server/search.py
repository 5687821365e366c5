"""Finding tools by a few words."""

import re
from collections.abc import Iterable
from functools import cache
from math import log

from netmesh.genesis.server.tool import Tool

_WORD = re.compile(r"[a-z0-9]+")
_ENDING = re.compile(r"(?<=\w{3})(ations?|ments?|ies|ied|ing|ed|es|e|y|s)$")
_FILLERS = frozenset(("a", "an", "and", "for", "in", "is", "of", "or", "the", "to"))
# Forms that no ending relates.
_ROOTS = {"revoc": "revok", "verific": "verif", "enrol": "enroll"}


def _stems(text: str) -> frozenset[str]:
    stems = (_ENDING.sub("", word) for word in _WORD.findall(text.lower()) if word not in _FILLERS)
    return frozenset(_ROOTS.get(stem, stem) for stem in stems)


@cache
def _index(tool: Tool) -> tuple[frozenset[str], frozenset[str]]:
    return _stems(tool.name), _stems(f"{tool.name} {tool.summary} {tool.surface}")


def rank(tools: Iterable[Tool], query: str) -> list[Tool]:
    """The tools that have any word of `query`, or all if it has none. Rare words count most."""
    tools = sorted(tools, key=lambda tool: tool.name)
    if not query.strip():
        return tools
    scores = {tool.name: 100.0 * (tool.name == query.strip().lower()) for tool in tools}
    for stem in _stems(query):
        having = [tool for tool in tools if stem in _index(tool)[1]]
        for tool in having:
            weight = 1.5 if stem in _index(tool)[0] else 1
            scores[tool.name] += weight * log(1 + len(tools) / len(having))
    found = (tool for tool in tools if scores[tool.name])
    return sorted(found, key=lambda tool: (-scores[tool.name], len(tool.name)))
