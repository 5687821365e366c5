"""The values behind the forwarding policy's refs: a mounted secret, a file, or the OS keyring."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from netmesh.base import files, paths, secret_files
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.contracts.forwarding import check_value

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

log = logging.getLogger(__name__)

KEYRING_SERVICE = "net-mesh-forwarding"


class NoKeyring(NetMeshError):
    """This machine has none."""


def own_file(ref: str) -> Path:
    return paths.pin_store().with_name("forwarding-values") / ref


def _mounted_file(ref: str) -> Path:
    return secret_files.MOUNTED_SECRETS / f"forwarding-{ref}"


def parse_value(data: bytes) -> str:
    return check_value(data.decode("utf-8-sig", "replace").strip())


def load(ref: str) -> str | None:
    """It may block while the keyring asks its user."""
    for path in (_mounted_file(ref), own_file(ref)):
        with contextlib.suppress(FileNotFoundError):
            data = secret_files.read_secret(path)
            try:
                return parse_value(data)
            except UsageError as error:
                raise UsageError(f"{path}: {error}") from None
    with contextlib.suppress(NoKeyring), _keyring() as ring:
        value = ring.get_password(KEYRING_SERVICE, ref)
        return None if value is None else check_value(value.strip())
    return None


def save(ref: str, value: str, *, in_file: bool) -> None:
    if in_file:
        files.write(own_file(ref), value.encode())
    else:
        with _keyring() as ring:
            ring.set_password(KEYRING_SERVICE, ref, value)
            if ring.get_password(KEYRING_SERVICE, ref) != value:
                raise NoKeyring("the keyring did not keep the value; use --file")
        files.remove(own_file(ref))  # It would be read first.
    if (mounted := _mounted_file(ref)).exists():
        log.warning("%s exists, and is used in place of this value", mounted)


def delete(ref: str) -> bool:
    """Return whether there was a value. A mounted one is not ours to delete."""
    had_file = own_file(ref).exists()
    files.remove(own_file(ref))
    with contextlib.suppress(NoKeyring), _keyring() as ring:
        if ring.get_password(KEYRING_SERVICE, ref) is not None:
            ring.delete_password(KEYRING_SERVICE, ref)
            return True
    return had_file


@contextlib.contextmanager
def _keyring() -> Iterator["KeyringBackend"]:
    import keyring
    from keyring.errors import NoKeyringError

    try:
        yield keyring.get_keyring()
    except NetMeshError:
        raise
    except NoKeyringError:
        raise NoKeyring("this machine has no keyring; use --file for a secret file") from None
    except Exception as error:
        # Backends raise what they like, and their text could quote what they were given.
        raise NetMeshError(f"the keyring failed with {type(error).__name__}") from None
