"""What the fuzzer feeds. A parser may raise its own error and no other, and keeps its promises.

Each target is a function that returns what to feed and some sound inputs to start from.
"""

import base64
import json
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import msgspec

from netmesh import Contact, Identity
from netmesh.anchor import messages
from netmesh.anchor.grants import parse_grants
from netmesh.anchor.sdp import Offer
from netmesh.authority import browser
from netmesh.authority.delegation import Delegation, DelegationChain
from netmesh.authority.facts import Facts, decode_fact, encode_fact, fact_id
from netmesh.authority.invitation import TOKEN_PREFIX, Token
from netmesh.authority.issuer import Issuer
from netmesh.authority.membership import Root
from netmesh.base import durations, ids
from netmesh.base.address import HostPort
from netmesh.base.cap_id import CapId
from netmesh.base.errors import CredentialError, NetMeshError, UsageError
from netmesh.cli import proposal_files
from netmesh.contracts import manifest
from netmesh.contracts.content_ref import CHUNK_SIZE, Chunk, Ref, parse_ref_or_hash
from netmesh.contracts.tool import ContractError
from netmesh.mcp import jsonrpc
from netmesh.services.operations import actions, model, proposal
from netmesh.store.netdb import snapshot_format
from netmesh.store.netdb.records import STATUSES, Memory, Task
from netmesh.typegen import snapshot
from netmesh.typegen.reader import read_schema
from netmesh.wire import leb128
from tests.authority.test_credentials import CREDENTIALS, FACTS, NOW
from tests.stress import live_node

KEY = Identity(bytes(32))
SCHEMA = {
    "type": "object",
    "properties": {
        "a": {"type": ["integer", "null"], "minimum": 1, "multipleOf": 2, "default": 2},
        "b": {"anyOf": [{"$ref": "#/$defs/b"}, {"enum": ["x", 1.5]}, {"const": None}]},
        "c": {"allOf": [{"type": "string", "pattern": "^a+$"}, {"maxLength": 3}]},
    },
    "required": ["a"],
    "additionalProperties": False,
    "$defs": {"b": {"type": "array", "prefixItems": [True], "items": {"$ref": "#"}}},
}


def _passes(*_):
    return True


@contextmanager
def opened(name):
    """Yield a target's function to feed, and its sound inputs.

    Every signature passes, since whoever has a key can sign any bytes and a fuzzer cannot.
    """
    with ExitStack() as stack:
        for module in ("authority.layout", "authority.browser", "crypto.signed"):
            stack.enter_context(mock.patch(f"netmesh.{module}.is_signed_by", _passes))
        if name in live_node.TARGETS:
            yield stack.enter_context(live_node.opened(name))
        else:
            yield _PARSERS[name]()


@contextmanager
def _as_file(data):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        yield file.name


def _as_text(data):
    """As Python reads a command line."""
    return data.decode(errors="surrogateescape")


def _pasted(prefix, data):
    return prefix + base64.urlsafe_b64encode(data).decode()


def tokens():
    def feed(data):
        with suppress(UsageError):
            Token.from_file(data)
        with suppress(UsageError):
            token = Token.parse(_pasted(TOKEN_PREFIX, data))
            assert Token.parse(token.text) == token
            assert token.invitation.relations.names is not None

    issuer = Issuer(KEY, Root(bytes(32)), KEY, "default", relays=("192.0.2.1:7000",))
    token = issuer.invite(
        now=NOW, life=60, uses=1, needs_approval=False, subject=None, addresses=("192.0.2.2:7700",)
    )
    return feed, [token.signed, token.text.encode(), token.text.encode("utf-16")]


def credentials():
    kinds = [*dict.fromkeys(map(type, CREDENTIALS)), DelegationChain]

    def feed(data):
        for kind in kinds:
            with suppress(CredentialError):
                assert kind.decode(data).encode() == data, "two spellings of one credential"

    me = KEY.entity_id
    link = Delegation(issuer=me, subject=me, generation=1, not_before=1, not_after=9, depth=1)
    chain = [link.signed_by(KEY), msgspec.structs.replace(link, depth=0).signed_by(KEY)]
    return feed, [each.encode() for each in (*CREDENTIALS, DelegationChain(tuple(chain)))]


def facts():
    def feed(data):
        with suppress(CredentialError):
            fact = decode_fact(data)
            assert encode_fact(fact) == data, "two spellings of one fact"
            if (known := Facts()).is_news(fact, fact_id(data)):
                known.add(fact, data)

    return feed, FACTS


def manifests():
    def feed(data):
        with suppress(leb128.Malformed):
            ref = Ref.decode(data)
            assert Ref.parse(str(ref)) == ref
        with suppress(NetMeshError):
            entries = manifest.decode(data)
            assert manifest.decode(manifest.encode(entries)) == entries
            for entry in entries:
                path = Path("/inside", _as_text(entry.path))
                assert path.parts[1] == "inside"
                assert ".." not in path.parts

    small = Ref((Chunk(bytes(32), 5),))
    large = Ref((Chunk(bytes(32), CHUNK_SIZE), *small.chunks))
    files = [manifest.File(b"a/small", 0o644, small), manifest.File(b"large", 0o755, large)]
    tree = [manifest.Directory(b"a", 0o755), manifest.Symlink(b"a/link", b"../large"), *files]
    return feed, [manifest.encode(tree), small.encode(), large.encode()]


def netdb_snapshots():
    def feed(data):
        reader = snapshot_format.Reader(data)
        with suppress(ValueError):
            for task in reader.section(reader.task):
                assert snapshot_format.Reader(snapshot_format.encode_task(task)).task() == task
            for each in reader.section(reader.memory):
                assert snapshot_format.Reader(snapshot_format.encode_memory(each)).memory() == each

    def section(body):
        return body.join(snapshot_format.framing(2, 1, len(body)))

    task = snapshot_format.encode_task(Task(1, "title", STATUSES[1], 2, 3))
    memory = snapshot_format.encode_memory(Memory(1, "text", ("a", "b"), "cli", 2, 3, True))
    return feed, [section(task) + section(memory)]


def typegen_snapshots():
    def feed(data):
        with suppress(UsageError), _as_file(data) as name:
            snapshot.load(Path(name))

    tool = {"tool_id": "a", "name": "a", "version": "1", "input_schema": "{}", "requires": []}
    tool |= {"estimated_time_ms": 0, "stateless": True, "streaming": False, "tags": ["b"]}
    whole = {"format_version": snapshot.FORMAT_VERSION, "captured_at": "", "source_query": {}}
    text = json.dumps(whole | {"descriptors": [tool | {"node_count": 1}]})
    return feed, [text.encode(), text.encode("utf-16")]


def schemas():
    def feed(data):
        with suppress(ContractError):
            read_schema(data.decode(errors="replace"), is_input=False)

    return feed, [json.dumps(each).encode() for each in (SCHEMA, *SCHEMA["properties"].values())]


def browser_credentials():
    card = browser.AnchorCard("https://anchor.example", "0" * 64, "1" * 64, "2" * 32)
    rights = parse_grants(["shop/*", "subscribe:news"])
    minted = browser.BrowserCredential.mint(KEY, card, rights, NOW)

    def feed(data):
        with suppress(UsageError, browser.CredentialRefused):
            held = browser.BrowserCredential.parse(_pasted(browser._FORM.prefix, data))
            held.require_for(card, [KEY.entity_id])
            held.terms.rights.may_publish("news")

    return feed, [minted.signed]


def anchor_messages():
    def feed(data):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            messages.REQUEST.decode(data)
        with suppress(UsageError):
            offer = Offer.parse(data.decode(errors="replace"))
            answer = offer.answer("user", "password", "00", [])
            assert len(answer.splitlines()) == 16, "an offer has added a line to its answer"

    sdp = ["m=application 9 UDP/DTLS/SCTP webrtc-datachannel", "a=setup:actpass", "a=mid:0"]
    sdp += ["a=ice-ufrag:abcd", f"a=fingerprint:sha-256 {bytes(32).hex(':')}", "a=sctp-port:5000"]
    return feed, [
        "\r\n".join(sdp).encode(),
        b'{"id":1,"op":"call","tool":"shop/buy","arguments":{"a":[1]},"progress":true}',
        b'{"id":2,"op":"publish","channel":"news","data":"AAAA","via":null}',
    ]


def proposals():
    def feed(data):
        with suppress(NetMeshError), _as_file(data) as name:
            read = proposal_files.read_proposal(name)
            assert read.has_signature_of(KEY.entity_id, read.signed_by(KEY))
            proposal_files.to_json({"action": read.action.envelope, **read.preview}).encode()
        with suppress(UsageError):
            proposal_files.read_signature(" " + _as_text(data))

    forced = [actions.FreezeCluster(1000), actions.ForceRestartDaemon(1, "name")]
    made = [proposal.propose(a, 1, model.Desired(), model.Observed(), NOW, 1000) for a in forced]
    return feed, [msgspec.json.encode(each) for each in (*made, made[0].signed_by(KEY))]


def json_rpc():
    def feed(data):
        try:
            jsonrpc.parse(data)
        except jsonrpc.Malformed:
            jsonrpc.outline(data)

    error = jsonrpc.failure("a", jsonrpc.JsonRpcError(1, "no", [1]))
    return feed, [jsonrpc.request(1, "tools/call", {"name": "a", "arguments": {"b": []}}), error]


def arguments():
    """What people type or paste on a command line."""

    def feed(data):
        text = _as_text(data)
        for kind in (HostPort, Contact, CapId):
            with suppress(UsageError):
                value = kind.parse(text)
                with _must_not_fail():
                    assert kind.parse(str(value)) == value
        for parse in (durations.parse_duration, ids.parse_id, ids.parse_principal):
            with suppress(UsageError):
                parse(text, "it")
        for parse in (parse_ref_or_hash, browser.parse_anchor_url):
            with suppress(UsageError):
                parse(text)
        with suppress(UsageError):
            parse_grants([text])

    contact = str(Contact(HostPort("fe80::1%eth0", 1), KEY.node_id, KEY.noise_key))
    texts = [contact, "name.example:80", "1h30m", "0x1f", "12/shop/buy", "http://[::1]:80/a"]
    return feed, [each.encode() for each in texts]


@contextmanager
def _must_not_fail():
    try:
        yield
    except NetMeshError as error:
        raise AssertionError("what it wrote cannot be read back") from error


_PARSERS = {
    target.__name__: target
    for target in (
        *(tokens, credentials, facts, manifests, netdb_snapshots, typegen_snapshots, schemas),
        *(browser_credentials, anchor_messages, proposals, json_rpc, arguments),
    )
}
TARGETS = [*live_node.TARGETS, *_PARSERS]
