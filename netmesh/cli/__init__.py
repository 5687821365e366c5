"""The net-mesh command: resolve a plan, execute it, render the result."""
