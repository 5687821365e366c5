"""One run of a command: its global flags and environment, resolved."""

import os
import time
from functools import cached_property
from typing import TYPE_CHECKING

from netmesh.base.durations import parse_duration
from netmesh.base.errors import DeadlineError, UsageError
from netmesh.cli import logs
from netmesh.cli.options import FORMATS, LOG_FORMATS, GlobalOptions
from netmesh.cli.output import Output

if TYPE_CHECKING:
    from netmesh.cli.profiles import Profile

_SWITCH = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(
    ("false", "0", "no", "off", ""), False
)


class Invocation:
    """A command gets this by taking a parameter of this type."""

    def __init__(self, options: GlobalOptions, *, takes_timeout: bool) -> None:
        self._started = time.monotonic()
        log_format = _choice(
            _setting(options.log_format, "NET_MESH_LOG_FORMAT"),
            LOG_FORMATS,
            "NET_MESH_LOG_FORMAT" if options.log_format is None else "--log-format",
        )
        logs.configure(quiet=options.quiet, verbose=options.verbose, as_json=log_format == "json")
        color = not (options.no_color or os.environ.get("NO_COLOR"))
        self.output = Output(_choice(options.output, FORMATS, "--output"), color)
        self.config = _setting(options.config, "NET_MESH_CONFIG")
        self._profile_name = _setting(options.profile, "NET_MESH_PROFILE")
        self._insecure = options.insecure_config_permissions or _switch(
            "NET_MESH_INSECURE_CONFIG_PERMISSIONS"
        )
        self._timeout = _timeout(options.timeout, takes_timeout)
        if self.config is not None or self._profile_name is not None:
            _ = self.profile  # An explicit selection must be valid, even where nothing uses it.
        if self._timeout == 0:
            raise DeadlineError("--timeout is zero, so nothing was started")

    @cached_property
    def profile(self) -> "Profile":
        from netmesh.cli.profiles import load_profile

        return load_profile(self.config, self._profile_name, insecure_permissions=self._insecure)

    @property
    def profile_name(self) -> str:
        return self._profile_name or "default"

    def time_left(self) -> float | None:
        """Seconds until the `--timeout` deadline, or None without one."""
        if self._timeout is None:
            return None
        return max(0.0, self._started + self._timeout - time.monotonic())

    def timed_out(self, consequence: str) -> DeadlineError:
        return DeadlineError(f"--timeout of {self._timeout:g} s ran out {consequence}")


def _setting(flag: str | None, variable: str) -> str | None:
    return flag if flag is not None else os.environ.get(variable, "").strip() or None


def _switch(variable: str) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in _SWITCH:
        raise UsageError(f"{variable} must be true or false, not {value!r}")
    return _SWITCH[value]


def _choice(text: str | None, choices: tuple[str, ...], setting: str) -> str | None:
    if text is None:
        return None
    if text.strip().lower() not in choices:
        raise UsageError(f"{setting} must be one of {', '.join(choices)}, not {text!r}")
    return text.strip().lower()


def _timeout(text: str | None, supported: bool) -> float | None:
    if text is None:
        return None
    if not supported:
        raise UsageError("this command does not run under --timeout; remove it")
    return parse_duration(text, "--timeout")
