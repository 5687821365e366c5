"""Makes one call for each line that it reads, and prints the outcome. It never repeats one."""

import asyncio
import json
import sys
from pathlib import Path

from pydantic import ValidationError

from netmesh import Mesh, OrgCredentials, RpcError


async def generated(through, message):
    from python.protected_echo import ProtectedEchoRequest, call_protected_echo

    reply = await call_protected_echo(through, ProtectedEchoRequest(message=message))
    return reply.model_dump(mode="json")


async def by_hand(through, message):
    return await through.call("protected.echo", {"message": message})


async def main(bind, contact):
    grants, audiences = Path().glob("grant.json"), Path().glob("grant.aud")
    credentials = OrgCredentials.load("dispatcher.json", grants=grants, audiences=audiences)
    async with Mesh.joined("node", bind=bind) as mesh:
        routes = {"proof": mesh.org(credentials), "plain": mesh.tools(await mesh.connect(contact))}
        while line := await asyncio.to_thread(sys.stdin.readline):
            style, route, message = json.loads(line)
            try:
                call = {"generated": generated, "by hand": by_hand}[style]
                outcome = await call(routes[route], message)
            except RpcError as error:
                outcome = {"status": error.status, "ran": error.may_have_run}
            except ValidationError as error:
                outcome = {"invalid": error.errors()[0]["loc"]}
            print(json.dumps(outcome), flush=True)


asyncio.run(main(*sys.argv[1:]))
