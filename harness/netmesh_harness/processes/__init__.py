"""The back end that needs no root: local processes, joined by a forwarder on loopback."""
