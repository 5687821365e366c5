"""Shrink the environment of the Python that runs this, and compile what is left.

Only the image's builder runs it. docs/images.md says what a user of the image can notice.
"""

import compileall
import re
import sys
import sysconfig
from pathlib import Path
from py_compile import PycInvalidationMode

from archives import archive, imported_to_generate_models
from distributions import remove_with_dependencies, trim_metadata
from symbols import strip

# Formatters and shell completion for datamodel-code-generator's own command.
NEVER_IMPORTED = {"argcomplete", "black", "isort"}
NEVER_READ = {".c", ".pxd", ".pxi", ".pyi", ".pyx"}
# Pure Python, and imported by no command that serves or calls.
ARCHIVED = [
    "datamodel_code_generator",
    "inflect",
    "jinja2",
    "markdown_it",
    "more_itertools",
    "pycparser",
    "pygments",
    "typeguard",
]
UNCOMPILED = re.compile(r"/(cffi|pydantic/v1)/")


def main(site: Path) -> None:
    remove_with_dependencies(NEVER_IMPORTED)
    for info in site.glob("*.dist-info"):
        trim_metadata(info)
    for path in list(site.rglob("*")):
        if path.suffix in NEVER_READ:
            path.unlink()
        elif path.suffix == ".so":
            strip(path)
    wanted = imported_to_generate_models()
    for name in ARCHIVED:
        archive(site / name, compiled=wanted)
    # Not by timestamp: some storage drivers move a file's time on a little after it is written.
    mode = PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(site, quiet=1, rx=UNCOMPILED, workers=0, invalidation_mode=mode):
        sys.exit("images: a module does not compile")


if __name__ == "__main__":
    if not sys.prefix.startswith("/opt/netmesh/"):
        sys.exit(f"images: this would delete files in {sys.prefix}, which is not the image's")
    main(Path(sysconfig.get_path("purelib")))
