"""Generated models and the diff, each against an independent JSON Schema validator."""

import json
import os
import random
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema_rs import Draft202012Validator
from pydantic import TypeAdapter, ValidationError

from netmesh.typegen.compare import compare
from netmesh.typegen.differences import Effect
from netmesh.typegen.reader import read_schema
from netmesh.typegen.shapes import allows
from tests.support.typegen import descriptor, generate_all, load

EXAMPLES = int(os.environ.get("TYPEGEN_EXAMPLES", "100"))
KEYS = ["a", "b-c", "class", "b_c"]
SCALARS = [None, True, False, -1, 0, 1, 2, 2.0, 2.5, 3, 6, "", "a", "1", "ab", "ba", "éé", "true"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
# Python holds that True == 1, and so does pydantic's Literal.
CONSTANTS = [None, -1, 2, 2.5, 3, "", "a", "ab", "1"]

small = st.integers(0, 3)
bound = st.sampled_from([0, 1, 2, 2.5, 3])
rules = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), bound),
        **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), small),
        "default": st.sampled_from([*SCALARS, [], {}]),
    },
)
some_rules = rules.flatmap(lambda all: st.permutations(list(all.items()))).map(
    lambda r: dict(r[:2])
)


def merged(*parts):
    return st.tuples(*parts).map(lambda dicts: {k: v for each in dicts for k, v in each.items()})


def typed(kind, **keywords):
    return merged(st.fixed_dictionaries({"type": st.just(kind)}, optional=keywords), some_rules)


leaves = st.one_of(
    st.booleans(),
    some_rules,
    typed("string", pattern=st.just("^a")),
    typed("integer", multipleOf=st.just(2)),
    typed("number", multipleOf=st.just(2)),
    merged(st.sets(st.sampled_from(TYPES), min_size=1).map(lambda t: {"type": sorted(t)}), rules),
    st.lists(st.sampled_from(CONSTANTS), min_size=1, max_size=4).map(lambda v: {"enum": v}),
    st.sampled_from(CONSTANTS).map(lambda value: {"const": value}),
)


def compounds(inner):
    member = inner | st.just({"$ref": "#"}) | st.just({"$ref": "#/$defs/Shared"})
    several = st.lists(inner, min_size=1, max_size=3)
    objects = typed(
        "object",
        properties=st.dictionaries(st.sampled_from(KEYS), member, max_size=3),
        required=st.lists(st.sampled_from(KEYS), unique=True, max_size=2),
        additionalProperties=member,
    )
    return st.one_of(
        objects,
        typed("array", items=member),
        st.lists(member, min_size=1, max_size=2).map(
            lambda s: {"type": "array", "prefixItems": s, "minItems": len(s), "items": False}
        ),
        merged(several.map(lambda s: {"anyOf": s}), some_rules | objects),
        merged(several.map(lambda s: {"allOf": s}), some_rules | objects),
    )


parts = st.recursive(leaves, compounds, max_leaves=6)
schemas = st.builds(lambda s, shared: s | {"$defs": {"Shared": shared}}, compounds(parts), parts)


def value_of(chance, depth=0):
    kind = chance.randrange(3 if depth < 3 else 1) if depth < 1 or chance.random() < 0.5 else 0
    size = chance.randrange(3)
    if kind == 1:
        return [value_of(chance, depth + 1) for _ in range(size)]
    if kind == 2:
        return {key: value_of(chance, depth + 1) for key in chance.sample(KEYS, size)}
    return chance.choice(SCALARS)


_chance = random.Random(0)
VALUES = [*SCALARS, *{json.dumps(v := value_of(_chance)): v for _ in range(900)}.values()]


@settings(max_examples=EXAMPLES)
@given(schemas)
def test_a_model_accepts_exactly_what_a_validator_does(schema):
    with tempfile.TemporaryDirectory() as folder:
        generate_all([descriptor("t", output=schema)], "python", Path(folder))
        package = load(folder)
    adapter, validator = TypeAdapter(package.t.TResponse), Draft202012Validator(schema)
    shape = read_schema(json.dumps(schema), is_input=False)
    for value in VALUES:
        try:
            parsed = package._support.parse(adapter, value)
        except ValidationError:
            assert not validator.is_valid(value), value
            assert not allows(shape, value), value
        else:
            assert validator.is_valid(value), value
            assert allows(shape, value), value
            assert adapter.dump_python(parsed, mode="json", exclude_unset=True) == value


def closed(schema):
    """The diff holds that nobody sends properties that an open object does not name."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: value if key == "default" else closed(value) for key, value in schema.items()}
    return schema | {"additionalProperties": False} if schema.get("type") == "object" else schema


@settings(max_examples=EXAMPLES)
@given(schemas.map(closed), st.data())
def test_the_diff_misses_no_value_that_changes_sides(old, data):
    mixed = schemas.map(lambda other: old | {"$defs": other["$defs"]})
    new = closed(data.draw(schemas | mixed | some_rules.map(old.__or__)))
    before, after, again = (read_schema(json.dumps(s), is_input=False) for s in (old, new, old))
    assert compare(before, again) == []
    effect = Effect.NONE
    for difference in compare(before, after):
        effect |= difference.effect
    was, now = Draft202012Validator(old).is_valid, Draft202012Validator(new).is_valid
    for value in VALUES:
        if was(value) != now(value):
            assert (Effect.NARROWS if was(value) else Effect.WIDENS) in effect, value
