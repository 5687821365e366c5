"""A raw stdio MCP server for tests. It needs only the standard library, and misbehaves on request.

`--record PATH` gets one JSON line for each tool that runs, and `--trace PATH` one for each message.
SIGUSR1 makes it exit cleanly.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time

MODERN = "2026-07-28"
PREFIX = "io.modelcontextprotocol/"
INFO = {"name": "fixture", "version": "1.2.3"}
LATER = object()

parser = argparse.ArgumentParser()
parser.add_argument("--record")
parser.add_argument("--trace")
parser.add_argument("--pid-file")
parser.add_argument("--era", choices=["legacy", "modern"], default="legacy")
parser.add_argument("--probe", choices=["refuse", "ignore", "exit"], default="refuse")
parser.add_argument("--start-delay", type=float, default=0)
parser.add_argument("--only", nargs="*", help="list just these built-in tools")
parser.add_argument("--define", help="a JSON file of further definitions, which all echo")
parser.add_argument("--generate", type=int, default=0, help="how many numbered tools to add")
parser.add_argument("--page-size", type=int, default=10**9)
parser.add_argument("--repeat-cursor", action="store_true")
parser.add_argument("--stubborn", action="store_true", help="ignore SIGTERM and the end of input")
parser.add_argument("--library", help="offer prompts, and resources that hold this text")
parser.add_argument("--ignore", nargs="*", default=(), help="never answer these methods")
options = parser.parse_args()

output = threading.Lock()
answers = {}
listeners = []
current = {}
memory = [None]


def append(path, entry):
    if path:
        with open(path, "a") as file:  # noqa: PTH123
            file.write(json.dumps(entry) + "\n")


def write(data):
    with output:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode() + b"\n")


def reply(request_id, result):
    if options.era == "modern":
        info = {PREFIX + "serverInfo": INFO}
        result = {"resultType": "complete", **result, "_meta": info | result.get("_meta", {})}
    send(id=request_id, result=result)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def data(value):
    return {"content": [], "structuredContent": value}


def echo(_, message=""):
    """Return the message."""
    return text(message)


def mirror(_, **arguments):
    """Return the arguments as structured content."""
    return data(arguments)


def respond(_, result):
    """Return the given result as it is."""
    return result


def blob(_, size):
    """Return that many bytes."""
    return text("x" * size)


def sleep(request_id, seconds):
    """Answer after a while, even if cancelled."""
    timer = threading.Timer(seconds, reply, (request_id, text("awake")))
    timer.daemon = True
    timer.start()
    return LATER


def reject(request_id):
    """Answer with a JSON-RPC error."""
    send(id=request_id, error={"code": -32000, "message": "out of order"})
    return LATER


def emit(request_id, latin1):
    """Write these bytes, with the request's id in place of $ID."""
    write(latin1.replace("$ID", json.dumps(request_id)).encode("latin-1"))
    return LATER


def shout(_, size):
    """Write that many bytes to stderr."""
    print("x" * size, file=sys.stderr, flush=True)
    return text("done")


def ask(request_id, method):
    """Send the client a request, and return its answer."""
    answers[f"ask-{request_id}"] = request_id
    send(id=f"ask-{request_id}", method=method)
    return LATER


def tell(_, notifications):
    """Send these notifications, with the request's progress token in any progress."""
    for method, params in notifications:
        token = {"progressToken": current["_meta"]["progressToken"]} if "progress" in params else {}
        send(method=method, params=params | token)
    return data(current.get("_meta", {}))


def remember(_, value=None):
    """Keep a value, and return the one before and the process id."""
    before, memory[0] = memory[0], value or memory[0]
    return data({"value": before, "pid": os.getpid()})


def environment(_):
    """Return the environment."""
    return data(dict(os.environ))


def spawn(_, detach=False):
    """Start a descendant that holds stdout open, and return its pid."""
    sleeper = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, start_new_session=detach)
    return data({"pid": sleeper.pid})


def redefine(_, add=(), remove=()):
    """Add and remove definitions, and announce the change."""
    gone = {*remove, *(definition["name"] for definition in add)}
    definitions[:] = [d for d in definitions if d["name"] not in gone] + list(add)
    if options.era == "legacy":
        send(method="notifications/tools/list_changed")
    for listener in listeners:
        meta = {PREFIX + "subscriptionId": listener}
        send(method="notifications/tools/list_changed", params={"_meta": meta})
    return text("done")


def leave(_, status):
    """Exit without answering."""
    os._exit(status)


TOOLS = {
    tool.__name__: tool
    for tool in (
        *(echo, mirror, respond, blob, sleep, reject, emit),
        *(tell, remember, shout, ask, environment, spawn, redefine, leave),
    )
}
MESSAGE = {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]}
definitions = [
    {
        "name": name,
        "description": tool.__doc__,
        "inputSchema": MESSAGE if tool is echo else {"type": "object"},
    }
    for name, tool in TOOLS.items()
    if options.only is None or name in options.only
]
definitions += [
    {
        "name": f"tool_{n:04}",
        "description": f"Number {n}. " + "Words. " * 40,
        "inputSchema": MESSAGE,
    }
    for n in range(options.generate)
]
if options.define:
    with open(options.define) as file:  # noqa: PTH123
        definitions += json.load(file)


def list_tools(cursor):
    # The second page's cursor is the empty string, which a careless client takes for the end.
    page = 0 if cursor is None or options.repeat_cursor else int(cursor or 1)
    start, end = page * options.page_size, (page + 1) * options.page_size
    result = {"tools": definitions[start:end]}
    if end < len(definitions) or options.repeat_cursor:
        result["nextCursor"] = str(page + 1) if page else ""
    return result


def library(method, params):
    own, said = options.library, {"type": "text", "text": options.library}
    uris = ["note://shared", f"note://{own}"]
    return {
        "prompts/list": {
            "prompts": [{"name": "open", "novel": 1}, {"name": "secret"}, {"name": 7}]
        },
        "prompts/get": {
            "messages": [{"role": "user", "content": said}],
            "name": params.get("name"),
        },
        "resources/list": {"resources": [*({"uri": uri, "name": own} for uri in uris), {"uri": 1}]},
        "resources/templates/list": {
            "resourceTemplates": [{"uriTemplate": own + "://{id}", "name": own}]
        },
        "resources/read": {"contents": [{"uri": params.get("uri"), "text": own}]},
    }.get(method, {})


def serve(request_id, method, params):
    modern = options.era == "modern"
    capabilities = {"tools": {"listChanged": True}}
    if options.library:
        capabilities |= {"prompts": {}, "resources": {"subscribe": True, "listChanged": True}}
    if modern and params.get("_meta", {}).get(PREFIX + "protocolVersion") != MODERN:
        error = {"code": -32022, "message": "modern only", "data": {"supported": [MODERN]}}
        send(id=request_id, error=error)
    elif method == "tools/call":
        name, arguments = params["name"], params.get("arguments", {})
        current.clear()
        current.update(params)
        append(options.record, {"tool": name, "arguments": arguments})
        result = TOOLS.get(name, echo)(request_id, **arguments)
        if result is not LATER:
            reply(request_id, result)
    elif method == "tools/list":
        reply(request_id, list_tools(params.get("cursor")))
    elif options.library and method.startswith(("prompts/", "resources/")):
        append(options.record, {"method": method, **params})
        reply(request_id, library(method, params))
    elif method == "initialize":
        greeting = {"capabilities": capabilities, "serverInfo": INFO}
        reply(request_id, {"protocolVersion": params["protocolVersion"], **greeting})
    elif modern and method == "server/discover":
        reply(request_id, {"supportedVersions": [MODERN], "capabilities": capabilities})
    elif modern and method == "subscriptions/listen":
        listeners.append(request_id)
        params = {"notifications": params["notifications"]}
        params["_meta"] = {PREFIX + "subscriptionId": request_id}
        send(method="notifications/subscriptions/acknowledged", params=params)
    elif method == "server/discover" and options.probe == "exit":
        sys.exit(1)
    elif method != "server/discover" or options.probe == "refuse":
        send(id=request_id, error={"code": -32601, "message": "method not found"})


def main():
    signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))
    if options.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    append(options.pid_file, os.getpid())
    time.sleep(options.start_delay)
    # Text mode, like most servers: a lone CR ends a line, and bad UTF-8 is fatal.
    for line in open(0, encoding="utf-8"):  # noqa: SIM115
        message = json.loads(line)
        append(options.trace, message)
        if "method" not in message:
            reply(answers.pop(message["id"]), data(message))
        elif "id" in message and message["method"] not in options.ignore:
            serve(message["id"], message["method"], message.get("params") or {})
    if options.stubborn:
        time.sleep(600)


main()
