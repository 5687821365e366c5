"""The libraries still work after images/slim has shrunk them."""

import re

import pytest

from tests.images.engine import ANCHOR, AUTHORITY, NODE

pytestmark = [pytest.mark.containers, pytest.mark.timeout(func_only=True)]


def test_models_are_generated_and_values_validated(engine):
    answer = engine.python(
        NODE,
        """if True:
        import sys, jsonschema_rs, pydantic
        compiled = []
        sys.addaudithook(lambda event, args: event == "compile" and compiled.append(str(args[1])))
        from datamodel_code_generator import DataModelType, Formatter, InputFileType, generate

        line = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 1}}}
        lines = {"type": "array", "items": line}
        schema = {"title": "Order", "type": "object", "properties": {"lines": lines}}
        exec(generate(
            json.dumps(schema),
            input_file_type=InputFileType.JsonSchema,
            output_model_type=DataModelType.PydanticV2BaseModel,
            formatters=[Formatter.BUILTIN],
        ))
        Order.model_rebuild()
        good, bad = ({"lines": [{"count": count}]} for count in (2, 0))
        validator = jsonschema_rs.validator_for(schema)
        answer = {
            "count": Order.model_validate(good).lines[0].count,
            "schema": [[e.instance_path for e in validator.iter_errors(v)] for v in (good, bad)],
            "compiled": [name for name in compiled if name.endswith(".py")],
        }
        try:
            Order.model_validate(bad)
        except pydantic.ValidationError as error:
            answer["model"] = [each["loc"] for each in error.errors()]
        """,
    )
    path = ["lines", 0, "count"]
    assert answer == {"count": 2, "schema": [[], [path]], "model": [path], "compiled": []}


@pytest.mark.parametrize(("image", "package"), [(ANCHOR, "anchor"), (AUTHORITY, "genesis")])
def test_every_module_of_an_extra_imports_in_its_image_with_nothing_compiled(
    engine, image, package
):
    imported, compiled = engine.python(
        image,
        f"""if True:
        import importlib, pkgutil, sys, netmesh.{package} as package
        compiled = []
        sys.addaudithook(lambda event, args: event == "compile" and compiled.append(str(args[1])))
        found = pkgutil.walk_packages(package.__path__, package.__name__ + ".")
        answer = [importlib.import_module(each.name).__name__ for each in found], compiled
        """,
    )
    assert imported
    assert [name for name in compiled if re.search("/(aiortc|flask|genesis_mesh)/", name)] == []


def test_the_node_image_says_what_an_extra_needs(engine):
    assert "netmesh[genesis]" in engine.run("genesis", "authority", "init").err


def test_every_module_of_ours_and_every_library_imports(engine):
    imported = engine.python(
        NODE,
        """if True:
        import importlib, pathlib, pkgutil, netmesh
        site = pathlib.Path(netmesh.__path__[0]).parent
        answer = [each.name for each in pkgutil.iter_modules([str(site)])]
        answer += [
            ".".join(path.relative_to(site).with_suffix("").parts).removesuffix(".__init__")
            for path in site.glob("netmesh/**/*.py")
        ]
        answer += [
            ".".join(path.relative_to(site).parts).partition(".cpython")[0].partition(".abi3")[0]
            for path in site.rglob("*.so")
            if not path.parent.name.endswith(".libs")
        ]
        of_extras = ("netmesh.anchor.", "netmesh.cli.anchor_run", "netmesh.genesis.")
        for name in answer:
            if not name.startswith(("netmesh.__main__", *of_extras)):
                importlib.import_module(name)
        """,
    )
    assert {"uvloop.loop", "yaml._yaml", "inflect", "netmesh.cli.main"} <= set(imported)
    assert not {"black", "isort"} & set(imported)


@pytest.mark.parametrize(
    "call",
    ["import datamodel_code_generator as g; g.generate(1)", "import pygments; pygments.lex('', 1)"],
    ids=["with bytecode", "without"],
)
def test_a_traceback_shows_the_source_of_an_archived_package(engine, call):
    lines = engine.run("python", "-c", call).err.splitlines()
    [after, *_] = [lines[at + 1] for at, line in enumerate(lines) if "package.zip" in line]
    assert after.startswith("    "), lines


def test_licences_stay(engine):
    present = engine.python(
        NODE,
        """if True:
        import csv, importlib.metadata, re
        answer = {
            path: each.locate_file(path).exists()
            for each in importlib.metadata.distributions()
            for path, *_ in csv.reader(each.read_text("RECORD").splitlines())
            if re.search("dist-info/.*(licen[cs]e|copying|notice)", path, re.IGNORECASE)
        }
        """,
    )
    assert any(path.startswith("datamodel_code_generator") for path in present)
    assert [path for path in present if not present[path]] == []
