"""Moves a package into a zip file that stays off `sys.path`, so that only its importers pay."""

import py_compile
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

ARCHIVE = "package.zip"
STAND_IN = f'''"""Gives way to the package of this name in {ARCHIVE}."""

import sys
from importlib.util import module_from_spec
from zipimport import zipimporter

spec = zipimporter(__path__[0] + "/{ARCHIVE}").find_spec(__name__)
sys.modules[__name__] = module_from_spec(spec)
spec.loader.exec_module(sys.modules[__name__])
'''
GENERATE_MODELS = """
import sys
from datamodel_code_generator import DataModelType, Formatter, InputFileType, generate

generate(
    '{"properties": {"items": {"items": {"properties": {"kind": {"enum": ["a", "b"]}}}}}}',
    input_file_type=InputFileType.JsonSchema,
    output_model_type=DataModelType.PydanticV2BaseModel,
    formatters=[Formatter.BUILTIN],
)
print(*(getattr(module, "__file__", "") for module in list(sys.modules.values())), sep="\\n")
"""


def imported_to_generate_models() -> set[Path]:
    output = subprocess.check_output([sys.executable, "-B", "-c", GENERATE_MODELS], text=True)
    return set(map(Path, output.splitlines()))


def archive(package: Path, compiled: set[Path]) -> None:
    """Keep every file, so that tracebacks show source, and add bytecode for those in `compiled`."""
    packed = package.with_suffix(".zip")
    with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=9) as members:
        for path in sorted(package.rglob("*")):
            name = path.relative_to(package.parent)
            members.write(path, name)
            if path in compiled:
                bytecode = path.with_suffix(".pyc")
                py_compile.compile(
                    str(path),
                    str(bytecode),
                    dfile=str(package / ARCHIVE / name),
                    doraise=True,
                    invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
                )
                members.write(bytecode, name.with_suffix(".pyc"))
    shutil.rmtree(package)
    package.mkdir()
    packed.rename(package / ARCHIVE)
    (package / "__init__.py").write_text(STAND_IN)
