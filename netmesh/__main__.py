"""`python -m netmesh` is `net-mesh`."""

from netmesh.cli.main import main

main()
