"""Look after what the harness needs from Docker."""

import argparse
import sys
from contextlib import closing

from netmesh_harness.errors import HarnessError
from netmesh_harness.lab import check_platform
from netmesh_harness.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser("python -m netmesh_harness", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    build = commands.add_parser("build", help="build the image that holds the routers")
    build.add_argument("--base-image", help="any Debian or Ubuntu image")
    build.add_argument("--mirror", help="a Debian mirror, in place of the base's own sources")
    build.add_argument("--tag", default=Settings().network_image)
    commands.add_parser("sweep", help="remove what killed runs have left")
    arguments = parser.parse_args()
    try:
        check_platform("containers")
        from netmesh_harness import scratch
        from netmesh_harness.containers.engine import Engine

        with closing(Engine()) as engine:
            if arguments.command == "build":
                engine.build_network_image(arguments.tag, arguments.base_image, arguments.mirror)
            else:
                scratch.sweep()
                engine.sweep()
    except HarnessError as error:
        sys.exit(f"netmesh harness: {error}")


if __name__ == "__main__":
    main()
