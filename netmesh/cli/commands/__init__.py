"""The table of commands. A module here is imported only when one of its commands is needed.

To add a command, add a row and export the function that it names:

    def search(invocation: Invocation, target: TargetOptions, query: Query = "") -> object:
        '''The first paragraph is the summary in the help.'''
        plan = plan_client(invocation, target)
        if target.inspect_target:
            return plan
        from netmesh.cli.runner import run

        return run(invocation, plan, lambda session: find(session.peer, query))

- A parameter is an `Invocation`, an option group from `netmesh.cli.options`, or a typer
  parameter, most briefly `Annotated[str, option(...)]`, `flag(...)` or `argument(...)`.
- What the function returns is printed in the chosen format: JSON data, a `Plan`, or None for
  nothing. Streams go through `invocation.output.event`.
- A `NetMeshError` or `OSError` that it raises becomes one line on stderr and an exit code.
- Help, completion and the manual import every module here, so heavy imports (asyncio, the node)
  go inside the function. Parameters typed `str`, `bool` or `list[str]` start fastest, because
  typer loads pydantic for any other type.
"""

COMMANDS = {
    "version": "about:version",
    "identity generate": "identity:generate",
    "identity show": "identity:show",
    "identity fingerprint": "identity:fingerprint",
    "identity revoke": "identity:revoke",
    "up": "up:up",
    "down": "node:down",
    "node status": "node:status",
    "enrollment init": "enrollment:init",
    "enrollment rotate-psk": "enrollment:rotate_psk",
    "invite create": "invite:create",
    "invite inspect": "invite:inspect",
    "invite status": "invite:status",
    "invite revoke": "invite:revoke",
    "invite approve": "invite:approve",
    "invite deny": "invite:deny",
    "join": "join:join",
    "leave": "join:leave",
    "org keygen": "org_issue:keygen",
    "org issue-cert": "org_issue:issue_cert",
    "org issue-floors": "org_issue:issue_floors",
    "org grant-dispatcher": "org_issue:grant_dispatcher",
    "org grant-capability": "org_issue:grant_capability",
    "org audience-keygen": "org_issue:audience_keygen",
    "org inspect": "org_issue:inspect",
    "org remove": "org_revoke:remove",
    "org revoke-grant": "org_revoke:revoke_grant",
    "org heartbeat": "org_revoke:heartbeat",
    "org load": "org_revoke:load",
    "org members": "members:org_members",
    "node adopt": "adopt:adopt",
    "subnet keygen": "subnet_issue:keygen",
    "subnet issue-direct": "subnet_issue:issue_direct",
    "subnet issue-issuer": "subnet_issue:issue_issuer",
    "subnet issue-delegated": "subnet_issue:issue_delegated",
    "subnet inspect": "subnet_issue:inspect",
    "subnet issue-control-fact descriptor": "subnet_facts:descriptor",
    "subnet issue-control-fact gateway-advertisement": "subnet_facts:gateway_advertisement",
    "subnet issue-control-fact export-policy": "subnet_facts:export_policy",
    "subnet issue-control-fact revocation-floor": "subnet_facts:revocation_floor",
    "subnet issue-control-fact subject-floor": "subnet_facts:subject_floor",
    "subnet load": "subnet_revoke:load",
    "subnet remove": "subnet_revoke:remove",
    "subnet members": "members:subnet_members",
    "subnet show": "subnet_topology:show",
    "subnet ls": "subnet_topology:ls",
    "subnet tree": "subnet_topology:tree",
    "channel issue-grant": "channel_issue:issue_grant",
    "member ls": "member:list_members",
    "member remove": "member:remove",
    "peer ls": "peer:list_peers",
    "wrap": "wrap:wrap",
    "serve": "wrap:serve",
    "call": "call:call",
    "transfer send-blob": "transfer_store:send_blob",
    "transfer send-dir": "transfer_store:send_dir",
    "transfer serve": "transfer_serve:serve",
    "transfer contents": "transfer_store:contents",
    "transfer rm": "transfer_store:remove",
    "transfer recv-blob": "transfer_receive:recv_blob",
    "transfer recv-dir": "transfer_receive:recv_dir",
    "transfer ls": "transfer_admin:list_transfers",
    "transfer status": "transfer_admin:status",
    "transfer cancel": "transfer_admin:cancel",
    "cap search": "cap_search:search",
    "cap show": "cap:show",
    "cap query": "cap:query",
    "cap nodes": "cap:nodes",
    "cap forget": "cap:forget",
    "cap announce": "cap_announce:announce",
    "mcp serve": "mcp_serve:serve",
    "mcp pin approve": "mcp_pin:approve",
    "mcp pin reject": "mcp_pin:reject",
    "mcp pin list": "mcp_pin:list_pins",
    "typegen snapshot": "typegen:snapshot",
    "typegen generate": "typegen:generate",
    "typegen diff": "typegen:diff",
    "relay serve": "relay:serve",
    "doctor": "doctor:doctor",
    "netdb tasks ls": "netdb_tasks:ls",
    "netdb tasks create": "netdb_tasks:create",
    "netdb tasks rename": "netdb_tasks:rename",
    "netdb tasks complete": "netdb_tasks:complete",
    "netdb tasks delete": "netdb_tasks:delete",
    "netdb memories ls": "netdb_memories:ls",
    "netdb memories store": "netdb_memories:store",
    "netdb memories retag": "netdb_memories:retag",
    "netdb memories pin": "netdb_memories:pin",
    "netdb memories unpin": "netdb_memories:unpin",
    "netdb memories delete": "netdb_memories:delete",
    "netdb snapshot": "netdb:snapshot",
    "netdb restore": "netdb:restore",
    "completion": "about:completion",
    "man": "about:man",
    "help": "about:help_for",
}
"""The words of each command, and its `module:function`, in the order of the help."""

GROUPS = {
    "": "Publish MCP servers and services on one machine and call them from another.",
    "subnet issue-control-fact": "Sign a statement about a subnet, for `subnet load`.",
    "identity": "Create, inspect and revoke identities.",
    "node": "Look at the node that runs on a state directory.",
    "enrollment": "Prepare an operator, and change its mesh's key.",
    "invite": "Create and manage the tokens that devices join with.",
    "org": "Issue and revoke an organization's credentials, and join one.",
    "subnet": "Issue and revoke subnet credentials, and attach to a subnet.",
    "channel": "Serve, publish and subscribe to channels, and grant rights on them.",
    "member": "List and evict the devices that have joined.",
    "netdb": "Keep tasks and memories in a local store.",
    "netdb tasks": "List and change tasks.",
    "netdb memories": "List and change memories.",
    "peer": "Look at a running node's peers.",
    "transfer": "Stage, serve and receive files and directories.",
    "cap": "Find capabilities, and sign announcements of them.",
    "typegen": "Capture tools' contracts, generate typed clients from them, and compare them.",
    "relay": "Carry traffic for nodes that cannot reach each other.",
    "mcp": "Offer the mesh's capabilities to an MCP host.",
    "mcp pin": "Decide which capabilities an MCP host may call.",
}
"""The summary of each word that leads to further words."""
