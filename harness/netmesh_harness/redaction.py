"""Keeps a lab's secrets out of process lists, messages and saved logs."""

from collections.abc import Iterable

from netmesh_harness.errors import HarnessError

_SHORTEST = 8
"""Anything shorter would match ordinary text."""


class Secrets:
    def __init__(self) -> None:
        self._texts: set[str] = set()

    def add(self, secret: str | bytes) -> None:
        if isinstance(secret, bytes):
            self.add(secret.hex())
            secret = secret.decode(errors="replace")
        if len(text := secret.strip()) >= _SHORTEST:
            self._texts.add(text)

    def redact(self, text: str) -> str:
        for secret in sorted(self._texts, key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text

    def refuse_in(self, words: Iterable[str]) -> None:
        if any(self.redact(word) != word for word in words):
            raise HarnessError(
                "a secret in a command's arguments or environment would show in process lists; "
                "pass it in a file, with write(path, data, secret=True), or on stdin"
            )
