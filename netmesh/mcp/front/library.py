"""The prompts and resources that a host is offered: those of the capabilities with consent.

A resource keeps its own URI, so that links in results work. One that several servers list is shown
as `net-mesh:NODE/SERVER/URI`, a form that is always accepted, so no server answers for another.
"""

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import NetMeshError
from netmesh.contracts.names import pinned_names
from netmesh.contracts.tool import MCP_PROMPT, MCP_RESOURCES, JsonObject
from netmesh.mcp import jsonrpc, payloads
from netmesh.mcp.callbacks import Listener
from netmesh.mcp.client import Client
from netmesh.mcp.consent import Consent
from netmesh.mcp.definitions import RESOURCES, is_listable
from netmesh.mcp.jsonrpc import Code, Fields, JsonRpcError
from netmesh.rpc.errors import RpcError
from netmesh.services.catalog_index import Capability

log = logging.getLogger(__name__)

LIST_TIMEOUT = 10.0
"""Seconds for which one server may hold up the list of all."""
WATCH_AGAIN = 0.5
SCHEME = "net-mesh:"
KEYS = {"resources": "uri", "resourceTemplates": "uriTemplate"}

_LISTED = msgspec.json.Decoder(list[Any])
_CONTENTS = msgspec.json.Decoder(list[Fields])
_TEXT = msgspec.json.Decoder(str)
_Lists = dict[str, list[JsonObject]]


class Library:
    def __init__(self, client: Client, consent: Consent) -> None:
        self._client, self._view, self._consent = client, client.view, consent
        self._lists: dict[ToolKey, _Lists] = {}

    def granted(self, tier: str) -> list[Capability]:
        """As far as is known now. It sends for the catalogues that are missing."""
        self._consent.bind(self._view)
        held = map(self._view.held, sorted(self._consent.granted()))
        return [each for each in self._consent.among(held) if each.tool.compat_tier == tier]

    async def _settled(self, tier: str) -> list[Capability]:
        await self._view.settle(lambda: self.granted(tier))
        return self.granted(tier)

    async def _prompts(self) -> dict[str, Capability]:
        found = {each.key.cap_id: each for each in await self._settled(MCP_PROMPT)}
        plain = {
            cap_id: re.sub(r"[^\w-]", "_", f"{c.key.server}_{c.tool.extra.get('name')}", flags=re.A)
            for cap_id, c in found.items()
        }
        uses = Counter(plain.values())
        return {
            name if uses[plain[cap_id]] > 1 or len(plain[cap_id]) > 48 else plain[cap_id]: found[
                cap_id
            ]
            for name, cap_id in pinned_names(found).items()
        }

    async def list_prompts(self) -> list[JsonObject]:
        listed = (c.tool.extra | {"name": name} for name, c in (await self._prompts()).items())
        return [each for each in listed if is_listable(each, "name")]

    async def prompt(self, name: str, method: str, params: Fields, listener: Listener) -> Fields:
        if (capability := (await self._prompts()).get(name)) is None:
            raise JsonRpcError(Code.INVALID_PARAMS, f"no prompt {name[:100]!r} is approved")
        return await self._client.request(capability, method, params, listener)

    async def list_resources(self, kind: str) -> list[JsonObject]:
        """`resources` or `resourceTemplates`."""
        servers, key = await self._settled(MCP_RESOURCES), KEYS[kind]
        await self._refresh(servers)
        found = [(each, entry) for each in servers for entry in self._listed(each, kind)]
        uses = Counter(uri for _, uri in {(each.key, entry[key]) for each, entry in found})
        return [
            entry | {key: _prefix(each) + entry[key]}
            if uses[entry[key]] > 1 or entry[key].startswith(SCHEME)
            else entry
            for each, entry in found
        ]

    async def resource(self, uri: str, method: str, params: Fields, listener: Listener) -> Fields:
        capability, own = await self._owner(uri)
        params = params | {"uri": Raw(msgspec.json.encode(own))}
        result = await self._client.request(capability, method, params, listener)
        if own != uri and "contents" in result:
            contents = jsonrpc.decode(result["contents"], _CONTENTS)
            for each in contents:
                name = _prefix(capability) + jsonrpc.decode(each.get("uri", b""), _TEXT)
                each["uri"] = Raw(msgspec.json.encode(name))
            result["contents"] = Raw(msgspec.json.encode(contents))
        return result

    async def subscribe(self, uri: str, on_update: Callable[[], None]) -> asyncio.Task[None]:
        """Return once the server is watching. The task keeps it so, through restarts."""
        capability, own = await self._owner(uri)
        began: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._watch(capability, own, began, on_update))
        try:
            await began
        except BaseException:
            task.cancel()
            raise
        return task

    async def _watch(
        self,
        first: Capability,
        uri: str,
        began: asyncio.Future[None],
        on_update: Callable[[], None],
    ) -> None:
        key = first.key
        while self._has_consent(first):
            peer = (self._view.held(key) or first).peer
            try:
                async with peer.stream(payloads.watch_service(key.server)) as stream:
                    await stream.send(uri.encode())
                    async for _ in stream:
                        if not began.done():
                            began.set_result(None)
                        elif not self._has_consent(first):
                            return
                        else:  # The first of a later stream stands for what was missed.
                            on_update()
            except RpcError as error:
                if not began.done():
                    began.set_exception(self._client.explain(first.cap_id, error))
                    return
            await asyncio.sleep(WATCH_AGAIN)
        if not began.done():
            began.set_exception(NetMeshError("its approval was withdrawn"))

    def _has_consent(self, first: Capability) -> bool:
        return bool(self._consent.among([self._view.held(first.key) or first]))

    async def _owner(self, uri: str) -> tuple[Capability, str]:
        servers = await self._settled(MCP_RESOURCES)
        if uri.startswith(SCHEME):
            owners = [each for each in servers if uri.startswith(_prefix(each))]
            uri = uri.removeprefix(_prefix(owners[0])) if owners else uri
        elif len(owners := servers) > 1:
            if not self._claims(servers, uri, exactly=True) or any(
                each.key not in self._lists for each in servers
            ):
                await self._refresh(servers)
            owners = self._claims(servers, uri)
        if len(owners) == 1:
            return owners[0], uri
        if owners:
            choices = ", ".join(_prefix(each) + uri[:200] for each in owners)
            raise JsonRpcError(
                Code.INVALID_PARAMS, f"several servers have it; use one of {choices}"
            )
        reason = (
            f"no approved server has this resource; a server's are approved as SERVER/{RESOURCES}"
        )
        raise JsonRpcError(Code.RESOURCE_NOT_FOUND, reason, {"uri": uri})

    def _claims(
        self, servers: list[Capability], uri: str, *, exactly: bool = False
    ) -> list[Capability]:
        """Those that list it or have a template that starts so, or else that use its scheme."""
        listing, of_scheme, scheme = [], [], uri.partition(":")[0] + ":"
        for each in servers:
            uris = [entry["uri"] for entry in self._listed(each, "resources")]
            templates = self._listed(each, "resourceTemplates")
            starts = [entry["uriTemplate"].partition("{")[0] for entry in templates]
            if uri in uris or uri.startswith(tuple(starts)):
                listing.append(each)
            if any(known.startswith(scheme) for known in (*uris, *starts)):
                of_scheme.append(each)
        return listing if listing or exactly else of_scheme

    def _listed(self, capability: Capability, kind: str) -> list[JsonObject]:
        return self._lists.get(capability.key, {}).get(kind, [])

    async def _refresh(self, servers: list[Capability]) -> None:
        """A server that does not answer keeps its last list, so its URIs never pass to another."""

        async def fetch(capability: Capability) -> _Lists:
            try:
                async with asyncio.timeout(LIST_TIMEOUT):
                    result = await self._client.request(capability, "", {}, None)
                found = {kind: jsonrpc.decode(result.get(kind, b""), _LISTED) for kind in KEYS}
            except (NetMeshError, TimeoutError) as error:
                log.warning("%s was not listed: %s", capability.cap_id, str(error) or "timed out")
                return self._lists.get(capability.key, {})
            return {k: [e for e in found[k] if is_listable(e, key)] for k, key in KEYS.items()}

        lists = await asyncio.gather(*map(fetch, servers))
        self._lists = {each.key: found for each, found in zip(servers, lists, strict=True)}


def _prefix(capability: Capability) -> str:
    return SCHEME + capability.key.cap_id.removesuffix(capability.key.tool_id)
