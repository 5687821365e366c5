"""The five tools that every host sees, however many capabilities stand behind them."""

from netmesh.contracts.tool import JsonObject

SEARCH = "net_search_capabilities"
DESCRIBE = "net_describe_capability"
INVOKE = "net_invoke_capability"
LIST_PINNED = "net_list_pinned_capabilities"
REQUEST_PIN = "net_request_pin"

PAGE = 25
LARGEST_PAGE = 200

INSTRUCTIONS = (
    f"This server reaches tools on other machines, called capabilities. Find one with {SEARCH}, "
    f"read its schema with {DESCRIBE}, and run it with {INVOKE}. A capability runs only after the "
    f"user has approved it, which you can ask for with {REQUEST_PIN}. Approved capabilities are "
    "also listed as tools of their own."
)

_CAP_ID = {"type": "string", "description": "A cap_id from a search, or SERVICE/TOOL."}


def _tool(name: str, description: str, required: JsonObject, **optional: JsonObject) -> JsonObject:
    schema = {"type": "object", "properties": required | optional, "additionalProperties": False}
    if required:
        schema["required"] = list(required)
    return {"name": name, "description": description, "inputSchema": schema}


META_TOOLS: dict[str, JsonObject] = {
    tool["name"]: tool
    for tool in (
        _tool(
            SEARCH,
            "Find capabilities on the mesh by words in their names, descriptions and server names, "
            "best match first. If there are more, the result has a next_offset.",
            {
                "query": {
                    "type": "string",
                    "description": "A few words for what you need. Empty lists everything.",
                }
            },
            limit={"type": "integer", "minimum": 1, "maximum": LARGEST_PAGE, "default": PAGE},
            offset={"type": "integer", "minimum": 0, "description": "An earlier next_offset."},
        ),
        _tool(
            DESCRIBE,
            "Show a capability's description and schemas, and whether it still needs approval.",
            {"cap_id": _CAP_ID},
        ),
        _tool(
            INVOKE,
            "Run an approved capability once and return its result. "
            "If the call fails, the error says whether the tool may have run.",
            {"cap_id": _CAP_ID},
            arguments={"type": "object", "description": "As the capability's input schema asks."},
        ),
        _tool(LIST_PINNED, "List the ids of the capabilities that the user has approved.", {}),
        _tool(
            REQUEST_PIN,
            "Ask the user to approve a capability. This records the request and grants nothing.",
            {"cap_id": _CAP_ID},
        ),
    )
}
