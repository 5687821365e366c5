"""The asyncio driver for the protocol, on real sockets or a simulated network."""
