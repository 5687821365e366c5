"""Open issuing: credentials for anyone who asks, each with the rights of one game."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, NamedTuple

import msgspec

from netmesh.anchor.grants import parse_grants
from netmesh.anchor.limits import Rate
from netmesh.anchor.refusals import Refusal
from netmesh.authority.browser import AnchorCard, BrowserCredential, BrowserRights
from netmesh.base import files, paths
from netmesh.base.errors import UsageError
from netmesh.base.limits import MIB
from netmesh.contracts.announcement import parse_service_name
from netmesh.crypto.identity import Identity

PER_MINUTE = 600
TIME_TO_REDEEM, LIFE = 60, 2 * 3600
_ALL_PER_MINUTE = 690
"""At this rate they take under half of the ledger, so minted credentials always find room."""


class Game(NamedTuple):
    rights: BrowserRights
    per_minute: int
    any_origin: bool


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    allow: list[str] | None = None
    per_minute: Annotated[int, msgspec.Meta(ge=1)] = PER_MINUTE


def parse_game(text: str) -> tuple[str, Game]:
    """`ID[:PER_MINUTE]`."""
    name, colon, rate = text.strip().partition(":")
    if colon and not re.fullmatch(r"0*[1-9][0-9]{0,8}", rate):
        raise UsageError("--game must be ID, or ID:N for at most N credentials a minute")
    return _game(name, _Entry(per_minute=int(rate or PER_MINUTE)), any_origin=False)


def read_games(name: str) -> dict[str, Game]:
    with files.open_regular(path := paths.expand(name)) as file:
        data = files.read_bounded(file, path, MIB).removeprefix(b"\xef\xbb\xbf")
    try:
        entries = msgspec.json.decode(data, type=dict[str, _Entry])
        return dict(_game(*each, any_origin=True) for each in entries.items())
    except (msgspec.DecodeError, UnicodeError, RecursionError, UsageError) as error:
        raise UsageError(f'{path} is not like {{"GAME": {{"allow": [...]}}}}: {error}') from None


def _game(name: str, entry: _Entry, *, any_origin: bool) -> tuple[str, Game]:
    name = parse_service_name(name)
    own = [f"{name}/*", f"subscribe:{name}/*", f"publish:{name}/*"]
    rights = parse_grants(own if entry.allow is None else entry.allow)
    return name, Game(rights, entry.per_minute, any_origin)


class OpenIssuer:
    def __init__(
        self, games: Mapping[str, Game], issuer: Identity, card: AnchorCard, per_address: int
    ) -> None:
        self.games = games
        self.issued: Counter[str] = Counter(dict.fromkeys(games, 0))
        self.by_address = Rate(per_address, "credentials")
        self._issuer, self._card = issuer, card
        self._rates = {name: Rate(each.per_minute, "credentials") for name, each in games.items()}
        self._in_all = Rate(_ALL_PER_MINUTE, "credentials")

    def is_for_any_origin(self, name: str) -> bool:
        return name in self.games and self.games[name].any_origin

    def issue(self, name: str, now: float, wall_clock: float) -> BrowserCredential:
        if (game := self.games.get(name)) is None:
            raise Refusal("unknown_game", "this anchor has no such game")
        self._rates[name].take("", now)
        self._in_all.take("", now)
        self.issued[name] += 1
        return BrowserCredential.mint(
            self._issuer,
            self._card,
            game.rights,
            wall_clock,
            time_to_redeem=TIME_TO_REDEEM,
            life=LIFE,
            game=name,
        )
