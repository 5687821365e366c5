"""The netmesh SDK."""
