"""A contract's pydantic models, written by datamodel-code-generator.

That library obeys keywords which import modules and insert code, so it never sees a stranger's
schema. It gets one rebuilt from the shapes, where a stranger's text is only ever a value.
"""

import keyword
from typing import Any

import datamodel_code_generator as generator
from pydantic import BaseModel

from netmesh.base.text import printable
from netmesh.contracts.tool import ContractError, JsonObject
from netmesh.typegen.contract import Contract
from netmesh.typegen.names import Pool, snake
from netmesh.typegen.shapes import ANY, NEVER, Option, Property, Shape, allows

_FORMATS = {"date-time": "DateTime", "date": "Date", "time": "Time", "uuid": "Uuid"}
IMPORTED = frozenset(
    (
        *("Annotated", "Any", "Dict", "Literal", "Optional", "Union", "TypeAliasType", "cast"),
        *("ConfigDict", "Field", "MISSING", "Model", "Nothing", "TypeAdapter", "AsyncIterator"),
        *("StrictBool", "StrictFloat", "StrictInt", "StrictStr", *_FORMATS.values()),
        *("dict", "list", "str", "tuple", "annotations", "self", "Config"),
    )
)
"""What the generated modules use, and so no class or field may be called."""

_UNUSABLE = IMPORTED.union(dir(BaseModel), keyword.kwlist, ["mro", "register"])
_SUPPORT = "_support"
_OPTIONS: dict[str, Any] = {
    "input_file_type": generator.InputFileType.JsonSchema,
    "output_model_type": generator.DataModelType.PydanticV2BaseModel,
    "target_python_version": generator.PythonVersion.PY_311,
    "formatters": [generator.Formatter.BUILTIN],
    "builtin_format_line_length": 100,
    "use_double_quotes": True,
    "allow_remote_refs": False,
    "skip_root_model": True,
    "base_class": f"{_SUPPORT}.Model",
    "import_overrides": {
        "StrictInt": _SUPPORT,
        "StrictFloat": _SUPPORT,
        "MISSING": "pydantic_core",
    },
    "custom_class_name_generator": str,
    "allow_leading_underscore_class_name": True,
    "strict_types": ["str", "int", "float", "bool"],
    "strict_nullable": True,
    "use_missing_sentinel": True,
    "use_annotated": True,
    "field_constraints": True,
    "use_type_alias": True,
    "enum_field_as_literal": "all",
    "use_tuple_for_fixed_items": True,
    "keep_self_referencing_array_items": True,
    "use_schema_description": True,
    "field_extra_keys_without_x_prefix": {"x-format", "x-provider_default"},
}


def models(contract: Contract, header: str) -> str:
    schema = _Schema(contract)
    try:
        code = generator.generate(
            {"$defs": schema.definitions},
            aliases=schema.aliases,
            custom_file_header=header,
            **_OPTIONS,
        )
    except generator.Error as error:
        raise ContractError(f"datamodel-code-generator refuses it: {error}") from None
    assert isinstance(code, str)
    # The package's name is the user's to choose, and the library writes no relative import.
    return code.replace(f"\nfrom {_SUPPORT} import", f"\nfrom ..{_SUPPORT} import", 1) + "\n"


class _Schema:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self.definitions: dict[str, JsonObject] = {}
        self.aliases: dict[str, str] = {}
        for name, node in contract.declared.items():
            if isinstance(node, Option):
                self.definitions[name] = self._class(node, name)
            else:
                self.definitions[name] = self._union(node, name, takes_rules=True)

    def _class(self, option: Option, name: str) -> JsonObject:
        members = option.properties
        pool = Pool([*members, *self._contract.declared])
        properties = {}
        for key, member in members.items():
            field = _field_name(key)
            if field != key or key in self._contract.declared:
                field = self.aliases[f"{name}.{key}"] = pool.take(field)
            properties[key] = self._property(member, name + field.title().replace("_", ""))
        rest = option.items
        schema = {
            "type": "object",
            "properties": properties,
            "required": [key for key, member in members.items() if member.required],
            "additionalProperties": (
                rest is ANY if rest in (ANY, NEVER) else self._use(rest, f"{name}Value")
            ),
        }
        if option.description:
            schema["description"] = "\n".join(map(printable, option.description.splitlines()))
        return schema

    def _property(self, member: Property, hint: str) -> JsonObject:
        schema = dict(self._use(member.shape, hint, takes_rules=True))
        if member.description:
            schema["description"] = member.description
        # Servers often declare a default, such as null, that their own schema refuses.
        if member.default and not member.required and allows(member.shape, member.default[0]):
            # The library would write a date as text and a tuple as a list, which are other types.
            default = _whole_numbers(member.default[0])
            is_plain = allows(member.shape, default, without=lambda o: _formatted(o) or o.positions)
            schema["default" if is_plain else "x-provider_default"] = default
        return schema

    def _use(self, shape: Shape, hint: str, *, takes_rules: bool = False) -> JsonObject:
        if name := self._contract.names.get(shape):
            return _reference(name)
        return self._union(shape, hint, takes_rules=takes_rules)

    def _union(self, shape: Shape, hint: str, *, takes_rules: bool) -> JsonObject:
        """Bounds go on a field or on an alias. Anywhere else, they get an alias of their own."""
        if shape.options is ANY.options:
            return {}
        members = [member for option in shape.options for member in self._members(option, hint)]
        if not members:
            return _custom("Nothing")
        if len(members) == 1 and takes_rules:
            return members[0][0]
        written = [self._alias(s, hint) if has_rules else s for s, has_rules in members]
        return written[0] if len(written) == 1 else {"anyOf": written}

    def _alias(self, schema: JsonObject, hint: str) -> JsonObject:
        name = self._contract.pool.take(hint + schema["type"].title())
        self.definitions[name] = schema
        self._contract.check_size(len(self.definitions))
        return _reference(name)

    def _members(self, option: Option, hint: str) -> list[tuple[JsonObject, bool]]:
        if name := self._contract.names.get(option):
            return [(_reference(name), False)]
        schema: JsonObject = {"type": option.kind}
        if option.values is not None and not all(map(_is_literal, option.values)):
            return [(schema | {"minimum": v, "maximum": v}, True) for v in option.values]
        if option.values is not None:
            return [(schema | {"enum": option.values}, False)]
        if formatted := _formatted(option):
            return [(_custom(formatted), False)]
        schema |= {"x-format" if key == "format" else key: r for key, r in option.rules.items()}
        if option.positions:
            schema["prefixItems"] = [self._use(each, f"{hint}Item") for each in option.positions]
            return [(schema, False)]
        if option.kind == "array":
            schema["items"] = self._use(option.items, f"{hint}Item")
        elif option.kind == "object":
            schema["additionalProperties"] = self._use(option.items, f"{hint}Value") or True
        return [(schema, bool(option.rules))]


def _is_literal(value: object) -> bool:
    """`Literal` takes no floats, and mypy reads no integer past 64 bits in it."""
    return abs(value) < 2**63 if isinstance(value, int) else isinstance(value, str)


def _whole_numbers(value: Any) -> Any:
    """2.0 is an integer to a schema, but not to a type checker."""
    if isinstance(value, list):
        return [_whole_numbers(each) for each in value]
    if isinstance(value, dict):
        return {key: _whole_numbers(each) for key, each in value.items()}
    is_whole = isinstance(value, float) and value.is_integer() and _is_literal(int(value))
    return int(value) if is_whole else value


def _reference(name: str) -> JsonObject:
    return {"$ref": f"#/$defs/{name}"}


def _custom(name: str) -> JsonObject:
    return {"type": "string", "customTypePath": f"{_SUPPORT}.{name}"}


def _formatted(option: Option) -> str | None:
    """A string with a pattern or a length stays a string, since parsing it would lose those."""
    return _FORMATS.get(option.rules.get("format", "")) if len(option.rules) == 1 else None


def _field_name(key: str) -> str:
    name = snake(key)
    if name.startswith(("_", "model_")):
        name = name.lstrip("_")
        name = name if name[:1].isalpha() and not name.startswith("model_") else f"field_{name}"
    return f"{name}_" if name in _UNUSABLE else name
