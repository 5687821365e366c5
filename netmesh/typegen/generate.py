"""From descriptors to a folder of bindings. A tool that cannot be generated stops no other."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from netmesh.contracts.tool import ContractError
from netmesh.typegen.contract import Contract
from netmesh.typegen.names import Pool, name_tools
from netmesh.typegen.snapshot import FORMAT_VERSION, Descriptor
from netmesh.typegen.tree import Metadata, write_tree


class Outcome(NamedTuple):
    modules: dict[str, str]
    """By tool id."""
    skipped: dict[str, str]
    """The reason, by tool id."""
    file_count: int


def generate(
    descriptors: list[Descriptor],
    language: str,
    out: Path,
    source: str = "live discovery",
    captured_at: str | None = None,
) -> Outcome:
    """`language` is `python` or `ts`."""
    is_python = language == "python"
    writer = import_module(f"netmesh.typegen.{'python' if is_python else 'typescript'}")
    names = name_tools((each.tool_id for each in descriptors), python=is_python)
    ends = ("Request", "Response", "Meta")
    fixed = {tool_id: [each.stem + end for end in ends] for tool_id, each in names.items()}
    # TypeScript's index puts the types of all tools into one namespace.
    everyones = Pool(writer.RESERVED.union(*fixed.values()))
    texts: dict[str, str] = {}
    modules: dict[str, str] = {}
    skipped: dict[str, str] = {}
    for tool in descriptors:
        pool = Pool(writer.RESERVED.union(fixed[tool.tool_id])) if is_python else everyones
        try:
            contract = Contract(tool, names[tool.tool_id], pool)
            written = writer.tool_files(contract)
            if not texts.keys().isdisjoint(written):
                raise ContractError(f"another tool has the module name {contract.module}")
        except ContractError as error:
            skipped[tool.tool_id] = str(error)
        except RecursionError:
            skipped[tool.tool_id] = "its types nest too deeply"
        else:
            texts |= written
            modules[tool.tool_id] = contract.module
    listed = list(modules.values())
    texts |= writer.shared_files(listed)
    metadata = Metadata(captured_at, FORMAT_VERSION, language, listed, source, "netmesh")
    write_tree(out, writer.LAYOUT, texts, metadata)
    return Outcome(modules, skipped, len(texts) + 1)
