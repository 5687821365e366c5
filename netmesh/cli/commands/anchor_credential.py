"""`net-mesh anchor credential`. None of these needs the `anchor` extra or a network."""

import contextlib
import json
import logging
import sys
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from netmesh.base import files, ids, paths
from netmesh.base.errors import NetMeshError, UsageError, explain
from netmesh.base.limits import KIB
from netmesh.cli.invocation import Invocation
from netmesh.cli.issuing import FilesPlan, Force, free_path
from netmesh.cli.options import InsecurePermissions, InspectTarget, OptionGroup, option
from netmesh.cli.plan import STDOUT, LocalPlan, Place, Signer
from netmesh.cli.service_options import StateOptions
from netmesh.cli.values import parse_unsigned
from netmesh.node.control import NodeControl, NotRunning
from netmesh.store.psk_file import load_psk
from netmesh.store.root_key_file import IDENTITY, load_key

if TYPE_CHECKING:
    from netmesh.authority.browser import AnchorCard, BrowserCredential
    from netmesh.store.anchor_dir import AnchorDir

log = logging.getLogger(__name__)

_MAX_FILE = 64 * KIB
_SOURCES = "The credential, @PATH for a file, or `-` for stdin. Other users can see an argument."


@dataclass(frozen=True)
class PskOptions(OptionGroup):
    psk_hex: Annotated[
        str | None,
        option("--psk-hex", "HEX", "The mesh's PSK. Other users see it in the process list."),
    ] = field(default=None, repr=False)
    psk_file: Annotated[
        str | None, option("--psk-file", "PATH", "The PSK's file. It only names the mesh.")
    ] = None

    def psk_source(self) -> str:
        if self.psk_hex is not None and self.psk_file is not None:
            raise UsageError("give --psk-hex or --psk-file, not both")
        if self.psk_hex is not None:
            return "inline"
        return "unused" if self.psk_file is None else "file"

    def mesh(self) -> dict[str, str]:
        """What the PSK says of its mesh, if one is given."""
        if self.psk_hex is not None:
            return _mesh_of(ids.parse_hex(self.psk_hex, "--psk-hex"))
        try:
            return {} if self.psk_file is None else _mesh_of(load_psk(self.psk_file))
        except OSError as error:
            raise UsageError(f"--psk-file {self.psk_file}: {explain(error)}") from None


@dataclass(frozen=True)
class AnchorOptions(PskOptions):
    """An anchor, for a machine that has not got its state directory."""

    url: Annotated[str | None, option("--url", "URL", "Where browsers reach the anchor.")] = None
    key: Annotated[
        str | None, option("--anchor-noise-pubkey", "HEX", "The anchor's public Noise key.")
    ] = None
    root: Annotated[
        str | None, option("--root", "HEX", "The mesh's root, to record. Default: the PSK's.")
    ] = None

    def card(self, saved: "AnchorCard | None") -> "AnchorCard":
        """The flags, with the saved card for those that are absent."""
        import msgspec

        from netmesh.authority.browser import AnchorCard, parse_anchor_url

        known = (msgspec.structs.asdict(saved) if saved else {}) | self.mesh()
        if self.url is not None:
            known["url"] = parse_anchor_url(self.url)
        if self.key is not None:
            known["key"] = ids.parse_hex(self.key, "--anchor-noise-pubkey").hex()
        if self.root is not None:
            known["root"] = ids.parse_hex(self.root, "--root").hex()
            if saved and known["root"] != saved.root:
                raise UsageError(f"--root is not that of this anchor's mesh, {saved.root}")
        flags = {"url": "--url", "trust_domain": "--psk-file or --psk-hex"}
        if missing := [flag for name, flag in flags.items() if name not in known]:
            raise UsageError(f"give the anchor's --state-dir, or else {' and '.join(missing)}")
        return AnchorCard(**known)


def mint(
    invocation: Invocation,
    state: StateOptions,
    anchor: AnchorOptions,
    allow: Annotated[
        list[str] | None,
        option(
            "--allow-capability",
            "CAPABILITY",
            "SERVER/TOOL, subscribe:CHANNEL or publish:CHANNEL; a final * stands for any ending. "
            "Repeatable. Default: none.",
        ),
    ] = None,
    issuer_identity: Annotated[
        str | None,
        option("--issuer-identity", "PATH", "The key that signs. Default: the anchor's issuer."),
    ] = None,
    invite_ttl: Annotated[
        str, option("--invite-ttl-secs", "SECONDS", "How long it can wait for its first use.")
    ] = "900",
    psk_ttl: Annotated[
        str, option("--psk-ttl-secs", "SECONDS", "How long it lasts, counted from now.")
    ] = "2592000",
    out: Annotated[str | None, option("--out", "PATH", "Also write it to this file.")] = None,
    force: Force = False,
    insecure_permissions: InsecurePermissions = False,
    inspect_target: InspectTarget = False,
) -> object:
    """Make a credential for one browser. It is a secret until that browser has used it."""
    from netmesh.anchor.grants import parse_grants
    from netmesh.authority.browser import BrowserCredential

    saved, key_file = None, Place(issuer_identity or "", "flag")
    if state.state_dir is not None or anchor.key is None:
        home = _anchor_dir(invocation, state, must_exist=not inspect_target)
        saved = home.card.read()
        if issuer_identity is None:
            key_file = Place((saved and saved.issuer) or str(home.issuer_path), "state_dir")
    issuer, psk_source = None, anchor.psk_source()
    signer = Signer("unavailable", key_file.origin, reason="there is no issuer's key file")
    if issuer_identity is not None or (key_file.path and paths.expand(key_file.path).exists()):
        issuer = load_key(key_file.path, IDENTITY, insecure_permissions)
        signer = Signer("configured", key_file.origin, issuer.entity_id)
    if inspect_target:
        return FilesPlan(
            key_file,
            STDOUT if out is None else Place(out, "flag"),
            signer=signer,
            details={"psk_source": psk_source, "credential_stdout_on_execution": True},
            origins={"psk": psk_source},
        )
    if issuer is None:
        raise UsageError("give --issuer-identity, the key file that the anchor trusts to sign")
    rights = parse_grants(allow or ())
    credential = BrowserCredential.mint(
        issuer,
        anchor.card(saved.anchor if saved else None),
        rights,
        time.time(),
        time_to_redeem=parse_unsigned(invite_ttl, "--invite-ttl-secs"),
        life=parse_unsigned(psk_ttl, "--psk-ttl-secs"),
    )
    if out is not None:
        if not force and paths.expand(out).exists():
            raise NetMeshError(f"{out} already exists; --force replaces it")
        path = free_path(out, key_file.path, force=force)
        files.write(path, credential.text.encode(), replace=force)
    if not rights.grants:
        log.warning("this credential can call nothing; --allow-capability names what it may")
    terms = credential.terms
    return {
        "credential": credential.text,
        "trust_domain": terms.anchor.trust_domain,
        "issuer": terms.issuer,
        "bootstrap_url": terms.anchor.url,
        "nonce_expires_at": terms.redeem_by,
        "psk_expires_at": terms.expires_at,
        **({} if out is None else {"written_to": out}),
        "credential_id": terms.id,
        "capabilities": rights.grants,
    }


def inspect(
    credential: Annotated[str, option("--credential", "STRING|@PATH", _SOURCES)],
    psk: PskOptions,
    inspect_target: InspectTarget = False,
) -> object:
    """Print what a credential says, without using it."""
    psk_source = psk.psk_source()
    if inspect_target:
        details = {"psk_source": psk_source, "credential_stdout_on_execution": False}
        return FilesPlan(_place(credential), details=details, origins={"psk": psk_source})
    terms, now = _read(credential).terms, time.time()
    status = "ok"
    if now >= terms.expires_at:
        status = f"the credential expired at {terms.expires_at}"
    elif now >= terms.redeem_by:
        status = f"the time for the credential's first use ended at {terms.redeem_by}"
    report: dict[str, object] = {
        "root": terms.anchor.root,
        "rendezvous": terms.anchor.url,
        "bootstrap_url": terms.anchor.url,
        "anchor_noise_pubkey": terms.anchor.key,
        "trust_domain": terms.anchor.trust_domain,
        "issuer": terms.issuer,
        "nonce_expires_at": terms.redeem_by,
        "psk_expires_at": terms.expires_at,
        "status": status,
    }
    if mesh := psk.mesh():
        report["trust_domain_matches"] = mesh["trust_domain"] == terms.anchor.trust_domain
    return report | {"credential_id": terms.id, "capabilities": terms.rights.grants}


def revoke(
    invocation: Invocation,
    state: StateOptions,
    credential: Annotated[str | None, option("--credential", "STRING|@PATH", _SOURCES)] = None,
    credential_id: Annotated[
        str | None, option("--id", "HEX", "The credential_id that mint and inspect print.")
    ] = None,
    browser: Annotated[
        str | None, option("--browser", "ENTITY", "Every credential that this browser has used.")
    ] = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Revoke a credential, used or not, and end its browser's live calls."""
    from netmesh.authority.browser import ID_SIZE
    from netmesh.store.browser_ledger import BrowserLedger

    home = _anchor_dir(invocation, state, must_exist=not inspect_target)
    if inspect_target:
        store = Place(str(home.ledger_path), "default" if state.state_dir is None else "flag")
        return LocalPlan(None if credential is None else _place(credential), store=store)
    if [credential, credential_id, browser].count(None) != 2:
        raise UsageError("give one of --credential, --id and --browser")
    with contextlib.closing(BrowserLedger(home.ledger_path)) as ledger:
        if credential is not None:
            terms, saved = _read(credential).terms, home.card.read()
            if saved and saved.anchor.key != terms.anchor.key:
                raise UsageError(f"the credential is for another anchor than that of {home.path}")
            chosen = [terms.id]
        elif credential_id is not None:
            chosen = [ids.parse_hex(credential_id, "--id", ID_SIZE).hex()]
        elif not (chosen := ledger.held_by(ids.parse_hex(browser or "", "--browser"))):
            raise UsageError("that browser holds no credential of this anchor")
        holders = {each: ledger.revoke(each, time.time()) for each in chosen}
    if credential_id is not None and not any(holders.values()):
        log.warning("no browser has used a credential with this id; if one is in use, check the id")
    ended = None
    with contextlib.suppress(NotRunning):
        ended = NodeControl(home.path).ask("revoked", ids=chosen)
    return {
        "revoked": [
            {"credential_id": each, "browser": holder.hex() if holder else None}
            for each, holder in holders.items()
        ],
        "anchor_running": ended is not None,
        "sessions_ended": ended or 0,
    }


def _anchor_dir(invocation: Invocation, state: StateOptions, *, must_exist: bool) -> "AnchorDir":
    from netmesh.store.anchor_dir import AnchorDir

    home = AnchorDir(state.directory(invocation))
    if must_exist and not home.card.path.exists():
        raise UsageError(
            f"no anchor has run on {home.path.parent}; give the directory that `anchor serve` "
            "uses as --state-dir"
        )
    return home


def _mesh_of(psk: bytes) -> dict[str, str]:
    from netmesh.authority.membership import Membership

    membership = Membership.from_psk(psk, bytes(ids.KEY_SIZE))
    return {"root": membership.root.hex(), "trust_domain": membership.trust_domain.hex()}


def _place(source: str) -> Place:
    from netmesh.authority.browser import PREFIX

    if not source.startswith("@"):
        return Place("", "stdin" if source == "-" else "inline")
    if PREFIX in source.lower():  # A path is printed.
        raise UsageError("@ takes the path of a file that holds the credential, not the credential")
    return Place(source[1:], "file")


def _read(source: str) -> "BrowserCredential":
    from netmesh.authority.browser import BrowserCredential

    place = _place(source)
    if place.origin == "inline":
        return BrowserCredential.parse(source)
    try:
        path = None if place.origin == "stdin" else paths.expand(place.path)
        with files.open_regular(path) if path else sys.stdin.buffer as file:
            data = file.read(_MAX_FILE)
    except OSError as error:
        raise UsageError(f"--credential {source}: {explain(error)}") from None
    return BrowserCredential.parse(data.decode(json.detect_encoding(data), "replace"))
