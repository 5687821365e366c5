"""Moving content between nodes: the holder of a store, and the receiver."""
