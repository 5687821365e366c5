"""What a log record can say about itself, for `log tail` and `failures tail`."""


def marks(*, daemon: str | None = None, failure: str | None = None) -> dict[str, str | None]:
    """For `extra=`: the daemon that a record is about, and the source of a failure that it is."""
    return {"daemon": daemon, "failure": failure}
