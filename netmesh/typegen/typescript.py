"""TypeScript bindings: a module for each tool, and a client that needs no package."""

import json
import re
from importlib.resources import files

from netmesh.base.text import printable
from netmesh.typegen.contract import Contract
from netmesh.typegen.shapes import ANY, NEVER, Option, Property, Shape
from netmesh.typegen.tree import MARK, Layout

LAYOUT = Layout("meta.json", lambda module: [f"tools/{module}.ts"])
RESERVED = frozenset(("Caller", "MeshClient", "MeshError", "MeshOptions", "Promise", "Record"))

_CALL = """\
export const {stem}Meta = {{
{meta}}} as const;

{comment}export async function call{stem}(
  mesh: {{ call: (tool: string, input: unknown) => Promise<unknown> }},
  input: {stem}Request,
): Promise<{result}> {{
  return (await mesh.call({stem}Meta.toolId, input)) as {result};
}}
"""


def tool_files(contract: Contract) -> dict[str, str]:
    tool = contract.tool
    meta = {
        "toolId": tool.tool_id,
        "version": tool.version,
        "description": tool.description,
        "streaming": tool.streaming,
        "stateless": tool.stateless,
        "estimatedTimeMs": tool.estimated_time_ms,
        "tags": tool.tags,
    }
    call = _CALL.format(
        stem=contract.stem,
        meta="".join(f"  {key}: {json.dumps(value)},\n" for key, value in meta.items()),
        comment=_comment(tool.description),
        result=contract.response + "[]" * tool.streaming,
    )
    types = _Types(contract)
    declarations = [types.declare(name, node) for name, node in contract.declared.items()]
    return {f"tools/{contract.module}.ts": "\n".join([f"// {MARK}\n", *declarations, call])}


def shared_files(modules: list[str]) -> dict[str, str]:
    client = files("netmesh.typegen.runtime").joinpath("client.ts").read_text("utf-8")
    exports = "".join(f'export * from "./tools/{module}.js";\n' for module in modules)
    # The index leaves the client out, so that a browser's bundle can take the types alone.
    return {
        "index.ts": f"// {MARK}\n{exports or 'export {};'}",
        "client.ts": f"// {MARK}\n{client}",
    }


class _Types:
    def __init__(self, contract: Contract) -> None:
        self._names = contract.names

    def declare(self, name: str, node: Shape | Option) -> str:
        comment = _comment(node.description)
        if isinstance(node, Shape):
            return f"{comment}export type {name} = {' | '.join(self._members(node))};\n"
        if not node.properties:
            return f"{comment}export type {name} = {self._map(node)};\n"
        lines = [self._property(key, member) for key, member in node.properties.items()]
        if node.items not in (ANY, NEVER):
            # An index signature must also admit every named property.
            shapes = [node.items, *(member.shape for member in node.properties.values())]
            union = dict.fromkeys(each for shape in shapes for each in self._use(shape))
            if not all(member.required for member in node.properties.values()):
                union["undefined"] = None
            lines.append(f"  [key: string]: {' | '.join(union)};\n")
        return f"{comment}export interface {name} {{\n{''.join(lines)}}}\n"

    def _property(self, key: str, member: Property) -> str:
        rules = {k: rule for option in member.shape.options for k, rule in option.rules.items()}
        tags = [*rules.items(), *(("default", default) for default in member.default)]
        comment = _comment(member.description, tags, "  ")
        name = key if re.fullmatch(r"[A-Za-z_$][A-Za-z0-9_$]*", key) else json.dumps(key)
        mark = "" if member.required else "?"
        return f"{comment}  {name}{mark}: {self._type(member.shape)};\n"

    def _type(self, shape: Shape) -> str:
        return " | ".join(self._use(shape))

    def _use(self, shape: Shape) -> list[str]:
        return [self._names[shape]] if shape in self._names else self._members(shape)

    def _members(self, shape: Shape) -> list[str]:
        if shape.options is ANY.options:
            return ["unknown"]
        members = (member for option in shape.options for member in self._option(option))
        return list(dict.fromkeys(members)) or ["never"]

    def _option(self, option: Option) -> list[str]:
        if option in self._names:
            return [self._names[option]]
        if option.values is not None:
            return [json.dumps(value) for value in option.values]
        if option.positions:
            return [f"[{', '.join(map(self._type, option.positions))}]"]
        if option.kind == "array":
            items = self._use(option.items)
            return [f"{items[0]}[]" if len(items) == 1 else f"({' | '.join(items)})[]"]
        if option.kind == "object":
            return [self._map(option)]
        return ["number" if option.kind == "integer" else option.kind]

    def _map(self, option: Option) -> str:
        # Unlike Record, this form may refer to the alias that holds it.
        return f"{{ [key: string]: {self._type(option.items)} }}"


def _comment(
    text: str | None, tags: list[tuple[str, object]] | None = None, indent: str = ""
) -> str:
    """A stranger's `@` could give the compiler orders, and `*/` would end the comment."""
    lines = [line.replace("@", "\\@") for line in (text or "").strip().splitlines()]
    lines += [f"@{tag} " + json.dumps(value).replace("@", "\\u0040") for tag, value in tags or ()]
    lines = [printable(line).replace("*/", "*\\/") for line in lines]
    if len(lines) < 2:
        return "".join(f"{indent}/** {line} */\n" for line in lines)
    body = "".join(f"{indent} * {line}".rstrip() + "\n" for line in lines)
    return f"{indent}/**\n{body}{indent} */\n"
