"""The back end with a container for each host, and the kernel for routers, NATs and faults."""
