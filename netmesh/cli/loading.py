"""Puts signed files into a state directory, whether or not its node is running.

Every file is checked before the first is stored.
"""

import time
from collections.abc import Sequence

from netmesh.authority.bearer import MAX_SHOWN, Bearer, Proof, Trust
from netmesh.authority.facts import Fact, Facts, encode_fact, fact_id
from netmesh.authority.rules import InSubnet
from netmesh.authority.subnet import SubnetCredential, SubnetRights, format_scope
from netmesh.base import files
from netmesh.base.errors import SdkError, UsageError
from netmesh.cli.credential_reports import Report
from netmesh.node.control import NodeControl, NotRunning
from netmesh.store.adoption import keep_facts, stored_facts
from netmesh.store.authority_dir import AuthorityDir, Held, Wallet
from netmesh.store.state_dir import StateDir


def load_files(
    state: StateDir,
    given: Sequence[tuple[str, Fact | SubnetCredential, Report]],
    entity: bytes | None = None,
) -> Report:
    """Each file comes as its path, what it holds and its description. `entity` is the node's."""
    directory, facts = state.authority, stored_facts(state.authority)
    states, news = {}, []
    for at, (_, held, _) in enumerate(given):
        if not isinstance(held, SubnetCredential):
            name = fact_id(data := encode_fact(held))
            states[at] = "unchanged" if name in facts.held else "superseded"
            if facts.is_news(held, name):
                facts.add(held, data)
                news.append(held)
                states[at] = "stored"
    credentials = []
    for path, held, _ in given:
        if isinstance(held, SubnetCredential):
            _require_usable(path, held, entity, facts)
            credentials.append(held)
    state.make()
    _hold(directory, credentials)
    keep_facts(directory, news)
    try:
        NodeControl(state.path).ask("reload_authority")
        node = "running"
    except NotRunning:
        node = "stopped"
    rows = [
        {"path": path, "state": states.get(at, "installed"), **description}
        for at, (path, _, description) in enumerate(given)
    ]
    return {"state_dir": str(state.path), "node": node, "loaded": rows}


def _require_usable(path: str, held: SubnetCredential, entity: bytes | None, facts: Facts) -> None:
    leaf = held.leaf
    if entity is None:
        raise UsageError(
            "this state directory has no identity yet; name the node's with --identity"
        )
    if leaf.subject != entity:
        raise SdkError(
            f"{path} is for the entity {leaf.subject.hex()}, which this node is not; "
            "load it on that node, or issue one for this"
        )
    judge, now = Bearer(Trust(entity, facts), entity, Proof()), time.time()
    rules = (InSubnet(leaf.authority, leaf.scope, right) for right in SubnetRights(leaf.rights))
    if all(reasons := [judge.subnet_objection(held, rule, now) for rule in rules]):
        reason = str(reasons[0]).replace("_", " ")
        raise SdkError(f"{path} is of no use by this node's facts and clock: {reason}")


def _hold(directory: AuthorityDir, credentials: list[SubnetCredential]) -> None:
    """Each takes the place of the one for its authority and scope."""
    if not credentials:
        return
    new = {_place(e): Held("subnet", format_scope(e.leaf.scope), e.encode()) for e in credentials}
    with files.lock(directory.wallet.path):
        kept = [
            each
            for each in (directory.wallet.read() or Wallet()).held
            if each.kind != "subnet" or _place(SubnetCredential.decode(each.credential)) not in new
        ]
        if sum((e.kind, e.state) == ("subnet", "active") for e in kept) + len(new) > MAX_SHOWN:
            raise SdkError(f"a node can show at most {MAX_SHOWN} subnet credentials; leave one")
        directory.wallet.write(Wallet([*kept, *new.values()]))


def _place(credential: SubnetCredential) -> tuple[bytes, int]:
    return credential.leaf.authority, credential.leaf.scope
