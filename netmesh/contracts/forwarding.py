"""Which HTTP headers a consumer may forward, and how a provider says that it takes one.

No message here quotes a value.
"""

import re

from netmesh.base.errors import UsageError

ACCEPTS = "accepts-header:"
"""With a header's name after it, a tag of each tool whose provider takes that header."""
MIN_SECRET, MAX_VALUE = 8, 8192

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]{1,256}", re.ASCII)
SET_BY_BRIDGE = re.compile(r"host|content-.*|transfer-encoding|connection|accept|mcp-.*", re.I)
_HOP_BY_HOP = re.compile(r"keep-alive|proxy-.*|te|trailer|upgrade")


def forwardable_name(text: str) -> str:
    """A header's name, in lower case."""
    if not HEADER_NAME.fullmatch(text.strip()):
        raise UsageError("a header's name is one word, such as Authorization, without its value")
    name = text.strip().lower()
    if SET_BY_BRIDGE.fullmatch(name) or _HOP_BY_HOP.fullmatch(name):
        raise UsageError(f"the header {name} belongs to the connection, and cannot be forwarded")
    return name


def check_value(value: str) -> str:
    """A short secret could not be told from ordinary text in a server's answers."""
    if len(value) > MAX_VALUE or not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
        raise UsageError(f"a value must be one line of 1 to {MAX_VALUE} ASCII characters")
    if len(value.split(maxsplit=1)[-1]) < MIN_SECRET:
        raise UsageError(f"a value needs {MIN_SECRET} characters besides a word such as Bearer")
    return value
