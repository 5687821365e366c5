"""The core's application, configured for one state directory.

The core's own environment variables apply, except those that say what the state directory says.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from genesis_mesh.na_service.app_factory import build_app
from genesis_mesh.na_service.db import NADatabase
from genesis_mesh.na_service.settings import load_settings
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from netmesh.base.errors import NetMeshError, SdkError, UsageError
from netmesh.genesis.authority.state import Manifest, State

_KEYS = "na_key_history"

DEFAULTS = {
    # Edge nodes, and so governed calls, need both.
    "EVIDENCE_STORE": "on",
    "EVIDENCE_OUT_OF_BAND": "on",
    # The core's own limits allow about two governed calls a second.
    **{
        f"NA_RATE_LIMIT_{name}_PER_MINUTE": "60000"
        for name in ("NODE", "NODE_ADDRESS", "EVIDENCE", "EXECUTOR")
    },
    **{
        f"NA_RATE_LIMIT_{name}_PER_MINUTE": "6000"
        for name in ("ADMIN", "READ", "VERIFY", "OBSERVATIONS")
    },
}


@dataclass(frozen=True)
class Core:
    state: State
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not (url := self.database_url):
            return
        try:
            host = str(conninfo_to_dict(url).get("host"))
        except ProgrammingError:  # Its text quotes the password.
            host = "@"
        # An @ that is left in the host is the rest of a password, which errors would then show.
        if "@" in host or not url.startswith(("postgresql://", "postgres://")):
            raise UsageError(
                "DATABASE_URL must be postgresql://USER@HOST/DATABASE, with any password "
                "percent-encoded or in PGPASSWORD; unset it for SQLite"
            )

    @property
    def database_url(self) -> str | None:
        return self.environment.get("DATABASE_URL", "").strip() or None

    @property
    def database_name(self) -> str:
        return "the database at DATABASE_URL" if self.database_url else str(self.state.sqlite)

    def application(self, manifest: Manifest, key: Path | None = None) -> Any:
        """The Flask application. This is the core's whole start-up, migrations included."""
        if manifest.has_database and self.is_database_empty():
            raise UsageError(
                f"{self.state.path} has an authority's keys, but {self.database_name} is missing "
                "or empty, so starting would undo every revocation; check DATABASE_URL, or run "
                "`net-mesh genesis authority restore`"
            )
        operators = manifest.operators.items()
        settings = {
            **DEFAULTS,
            **self.environment,
            "DATABASE_URL": self.database_url or "",
            "DB_PATH": str(self.state.sqlite),
            "GENESIS_FILE": str(self.state.genesis),
            "NA_KEY_ID": manifest.key_id,
            "NA_KEY_PROVIDER": "file",
            "NA_PRIVATE_KEY_FILE": str(key or self.state.key),
            "OPERATOR_PUBLIC_KEYS_JSON": json.dumps({k: v.public_key for k, v in operators}),
            "OPERATOR_KEY_TIERS_JSON": json.dumps({k: v.tier for k, v in operators}),
        }
        if self.database_url:
            # The core's mode for replicas takes no key file, except through this variable.
            os.environ["NA_PRIVATE_KEY_SEED_FILE"] = settings["NA_PRIVATE_KEY_FILE"]
            settings |= {"NA_HA_MODE": "on", "NA_KEY_PROVIDER": "env"}
        with explained("the authority cannot start"):
            return build_app(load_settings(settings))

    def rehearse(self, manifest: Manifest, key: Path | None = None) -> bool:
        """Start and stop, so that a fault is one line here and not a worker's traceback.

        Returns whether the key history lets this key sign now.
        """
        service = service_of(self.application(manifest, key))
        with closing(service.db):
            return bool(service.key_history.signing_state()["state"] == "signing")

    @contextmanager
    def database(self) -> Iterator[Any]:
        with (
            explained(f"cannot use {self.database_name}"),
            closing(NADatabase(str(self.state.sqlite), self.database_url)) as database,
        ):
            yield database

    def is_database_empty(self) -> bool:
        """Whether no authority has ever started on it."""
        if not self.database_url and not self.state.sqlite.exists():
            return True
        with self.database() as database:
            return _KEYS not in database.table_names() or not (
                database.conn.execute(f"SELECT 1 FROM {_KEYS}").fetchone()
            )


def service_of(application: Any) -> Any:
    return application.extensions["genesis_mesh_na"]


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except (NetMeshError, OSError):
        raise
    except Exception as error:  # The core and its two drivers have no common family.
        kind = UsageError if isinstance(error, ValueError) else SdkError
        raise kind(f"{what}: {' '.join(str(error).split())}") from None
