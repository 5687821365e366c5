"""Ranked search by words over the tools of many providers, updated one provider at a time.

A query works on sets of ids with equal scores, never on single tools, and only the page that is
asked for is put in order. So a word that every tool has costs little more than a rare one.
"""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from netmesh.services.catalog_index import Capability

MAX_QUERY = 1000
MAX_WORDS = 16

_WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ing|es|ed|s|y)\Z")
_FILLER = re.compile(r"an?|and|are|by|for|from|i[nst]?|m[ey]|o[fnr]|that|the|this|to|with")
# What a word is worth in a tool's names, its server's or member's name, and its description.
_WHOLE, _PART = (8, 6, 3), (5, 3, 2)


class Matches(NamedTuple):
    page: list[Capability]
    total: int


class WordIndex:
    def __init__(self) -> None:
        self.capabilities: dict[str, Capability] = {}
        self._nodes: dict[int, list[Capability]] = {}
        self._fields: list[defaultdict[str, set[str]]] = [defaultdict(set) for _ in _WHOLE]
        self._by_tool: defaultdict[str, set[str]] = defaultdict(set)
        self._vocabulary: str | None = None

    def replace(self, node_id: int, capabilities: Iterable[Capability]) -> None:
        before = {each.cap_id: each for each in self._nodes.pop(node_id, ())}
        if after := list(capabilities):
            self._nodes[node_id] = after
        for capability in after:
            old = before.pop(capability.cap_id, None)
            if old is None or (old.tool, old.member) != (capability.tool, capability.member):
                if old:
                    self._remove(old)
                self._add(capability)
            self.capabilities[capability.cap_id] = capability
        for old in before.values():
            self._remove(old)

    def search(
        self, query: str, offset: int, limit: int | None, merged: Mapping[str, str]
    ) -> Matches:
        """Best first, and then by id. A tool in `merged` counts as the one that it maps to."""
        ranks = self._ranks(query[:MAX_QUERY].strip())
        if merged:
            ranks = list(_merge(ranks, merged))
        total = sum(map(len, ranks))
        end = total if limit is None else offset + limit
        found: list[str] = []
        for rank in ranks:
            found += heapq.nsmallest(max(end - len(found), 0), rank)
        return Matches([self.capabilities[cap_id] for cap_id in found[offset:]], total)

    def _ranks(self, query: str) -> list[set[str]]:
        if not query:
            return [set(self.capabilities)]
        if "/" in query and (meant := self._with_id(query.casefold())):
            return [meant]
        words = list(dict.fromkeys(_name_words(query)))
        words = [word for word in words if not _FILLER.fullmatch(word)] or words
        scores = {0: set(self.capabilities)}
        for word in words[:MAX_WORDS]:
            tiers = self._tiers(word)
            rarity = math.log(1 + len(self.capabilities) / (sum(map(len, tiers.values())) or 1))
            scores = _add_scores(scores, {round(2 * w * rarity): ids for w, ids in tiers.items()})
        ranks = [scores[score] for score in sorted(scores, reverse=True) if score]
        named = self._by_tool.get(_plain(query))
        return [named, *(rank - named for rank in ranks)] if named else ranks

    def _with_id(self, text: str) -> set[str]:
        def spellings(each: Capability) -> tuple[str, ...]:
            return each.key.tool_id, each.key.path, each.key.short_id, each.key.cap_id

        tails = text.split("/", 2)
        tool_ids = ("/".join(tails[start:]) for start in range(len(tails)))
        near = (cap_id for each in tool_ids for cap_id in self._by_tool.get(_plain(each), ()))
        return {cap_id for cap_id in near if text in spellings(self.capabilities[cap_id])}

    def _tiers(self, word: str) -> dict[int, set[str]]:
        """The tools that have the word, each under the most that it is worth there."""
        similar = self._similar(word)
        places = [(worth, field, [word]) for worth, field in zip(_WHOLE, self._fields, strict=True)]
        places += [(worth, f, similar) for worth, f in zip(_PART, self._fields, strict=True)]
        tiers: dict[int, set[str]] = {}
        for worth, field, words in sorted(places, key=lambda place: -place[0]):
            if not (found := [field[each] for each in words if each in field]):
                continue
            ids = found[0].union(*found[1:]) if found[1:] else found[0]
            for better in tiers.values():
                ids = ids - better
            if ids:
                tiers[worth] = ids | tiers[worth] if worth in tiers else ids
        return tiers

    def _similar(self, word: str) -> list[str]:
        """Other words that hold its stem. A short stem must start them."""
        stem = _ENDING.sub("", word)
        if stem.isascii() and len(stem) < 3:
            return []
        if self._vocabulary is None:
            self._vocabulary = "\n".join(["", *set().union(*self._fields), ""])
        text, start = self._vocabulary, "\n" if stem.isascii() and len(stem) == 3 else ""
        found = (
            text[text.rfind("\n", 0, match.start() + 1) + 1 : match.end()]
            for match in re.finditer(f"{start}{re.escape(stem)}.*", text)
        )
        return [each for each in found if each != word]

    def _entries(self, each: Capability) -> Iterator[tuple[defaultdict[str, set[str]], set[str]]]:
        tool = each.tool
        names, owners, descriptions = self._fields
        yield names, set(_name_words(f"{tool.tool_id} {tool.name}"))
        yield owners, set(_words(f"{tool.server} {each.member or ''}"))
        yield descriptions, set(_words(tool.description or ""))
        yield self._by_tool, {_plain(tool.tool_id), _plain(tool.name)}

    def _add(self, capability: Capability) -> None:
        cap_id, self._vocabulary = capability.cap_id, None
        for field, words in self._entries(capability):
            for word in words:
                field[word].add(cap_id)

    def _remove(self, capability: Capability) -> None:
        del self.capabilities[capability.cap_id]
        for field, words in self._entries(capability):
            for word in words:
                field[word].remove(capability.cap_id)
                if not field[word]:
                    del field[word]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _name_words(text: str) -> list[str]:
    """`getWeather` is also `get` and `weather`."""
    return _words(text) + _words(_HUMP.sub(" ", text))


def _plain(name: str) -> str:
    return "".join(_words(name)) or name


def _add_scores(scores: dict[int, set[str]], gains: dict[int, set[str]]) -> dict[int, set[str]]:
    """Both map a number to the ids that have it. `scores` is used up."""
    added: dict[int, set[str]] = {}

    def add(score: int, ids: set[str]) -> None:
        if ids:
            smaller, added[score] = sorted((ids, added.get(score, set())), key=len)
            added[score] |= smaller

    for score, held in scores.items():
        for gain, ids in gains.items():
            # Building a set costs more than looking into one, so build the likely smaller part.
            if 2 * len(ids) > len(held):
                gaining, held = held, held - ids
                gaining -= held
            else:
                gaining = held & ids
                held -= gaining
            add(score + gain, gaining)
        add(score, held)
    return added


def _merge(ranks: list[set[str]], merged: Mapping[str, str]) -> Iterator[set[str]]:
    seen: set[str] = set()
    for rank in ranks:
        yield (new := set(map(merged.get, rank, rank)) - seen)
        seen |= new
