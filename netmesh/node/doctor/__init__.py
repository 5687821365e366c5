"""Checks of a node's state directory and of its way to the mesh. Each finding has a remedy."""
