from netmesh.cli.genesis_mcp import main

main()
