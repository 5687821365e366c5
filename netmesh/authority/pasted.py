"""Signed records as text that people paste: a prefix, then base64url. No error repeats one."""

import base64
import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from netmesh.base.errors import CredentialError, UsageError

T = TypeVar("T")

LONGEST_TEXT = 8192

_QUOTES = "\"'`<>\u2018\u2019\u201c\u201d"
_INVISIBLE = re.compile(r"[\s\ufeff\u200b\u00ad\\]+")


class TextForm(NamedTuple):
    prefix: str
    name: str

    def write(self, signed: bytes) -> str:
        return self.prefix + base64.urlsafe_b64encode(signed).decode().rstrip("=")

    def read(self, text: str, verify: Callable[[bytes], T]) -> T:
        """Read the text, even if it was quoted or wrapped."""
        if len(text) > LONGEST_TEXT:
            raise UsageError(
                f"this is not a {self.name}: it is over {LONGEST_TEXT} characters long"
            )
        text = _INVISIBLE.sub("", text).strip(_QUOTES)
        if not text.lower().startswith(self.prefix):
            found = f"it does not start with {self.prefix}" if text else "it is empty"
            if self.prefix in text:
                noun = self.name.split()[-1]
                found = f"there is other text before the {noun}; give the {noun} alone"
            raise UsageError(f"this is not a {self.name}: {found}")
        encoded = text[len(self.prefix) :].rstrip("=")
        try:
            signed = base64.urlsafe_b64decode(encoded + "==")
            if self.write(signed) == self.prefix + encoded:  # The decoder skips stray characters.
                return verify(signed)
        except (ValueError, RecursionError, CredentialError):
            pass
        raise UsageError(f"the {self.name} is cut short or altered; copy all of it again")
