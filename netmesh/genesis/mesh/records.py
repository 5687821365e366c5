"""Reading the authority's signed records. The core drops unknown fields, so they are refused."""

from datetime import UTC, datetime
from typing import Any, TypeVar

from genesis_mesh import strict_json
from genesis_mesh.crypto import verify_model_signature
from genesis_mesh.models.key_succession import NAKeyHistory, na_keys_vouching_at
from genesis_mesh.trust.key_succession import verify_key_history

from netmesh.base.errors import CredentialError

M = TypeVar("M")


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def loads(text: str | bytes, what: str) -> Any:
    try:
        return strict_json.loads(text)
    except ValueError:
        raise CredentialError(f"{what} is not strict JSON") from None


def parse(model: type[M], fields: object) -> M:
    kind: Any = model
    try:
        record: M = kind.model_validate(fields, extra="forbid")
    except ValueError:
        raise CredentialError(f"the {model.__name__} is malformed or has unknown fields") from None
    return record


def signer_of(record: Any, history: NAKeyHistory, now: float) -> str:
    """The key of the history that signed a certificate or a list, and that still vouches."""
    if record.issued_at.tzinfo is not None:
        for key in na_keys_vouching_at(history, record.issued_at, moment(now)):
            if any(verify_model_signature(record, each, key) for each in record.signatures[:4]):
                return str(key)
    raise CredentialError(f"the {type(record).__name__} is not signed by the authority")


def key_history(view: object, root_key: str) -> NAKeyHistory:
    """The keys in a reply of `/na/key-history`, if the pinned root vouches for them."""
    match view:
        case {"genesis": genesis, "successions": list(successions)}:
            result = verify_key_history(genesis, successions, root_key)
            if result.verified:
                return result.history
            reason = result.failures[0]["reason"]
        case _:
            reason = "malformed"
    raise CredentialError(f"the authority's keys do not descend from this root key: {reason}")
