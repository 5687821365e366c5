"""What a page asks for: one JSON object a line, with an `op` and an `id` of the page's choosing."""

from typing import Annotated

import msgspec

from netmesh.mcp.jsonrpc import Fields

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=512)]


class Request(msgspec.Struct, tag_field="op", tag=str.lower):
    id: _Count


class Ping(Request):
    pass


class Search(Request):
    query: str = ""
    offset: _Count = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100


class Describe(Request):
    tool: _Name


class Call(Request):
    tool: _Name
    arguments: Fields = {}
    progress: bool = False
    whole: bool = False
    """False leaves out the content of a result that has succeeded with structured content."""


class Stream(Request):
    tool: _Name
    arguments: Fields = {}


class Publish(Request):
    channel: _Name
    data: bytes
    via: _Name | None = None


class Subscribe(Request):
    channel: _Name
    via: _Name | None = None


class Cancel(Request):
    pass


class Taken(Request):
    """The page has used this many of a request's items, so more may come."""

    count: _Count


REQUEST = msgspec.json.Decoder(
    Ping | Search | Describe | Call | Stream | Publish | Subscribe | Cancel | Taken
)
