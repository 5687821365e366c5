"""The compose deployment under load and faults, judged by its records. See docs/soak.md."""

PROVIDERS = ("provider", "store")
"""Each is a compose service, a member, and the name of the one server that it publishes."""
ROLES = ("relay", "operator", *PROVIDERS, "consumer", "load")

WRITE, VAULT = "write", "vault"
"""The tools of each provider: one for every member, and one for its owner alone."""

STEADY_ROUTES = ("sdk provider", "sdk store", "mcp provider", "mcp store")
"""The consumer's writes, which must succeed whenever no fault is in force."""
DENIED_ROUTES = tuple(f"denied {provider}" for provider in PROVIDERS)
VISITOR_ROUTES = tuple(f"visitor {provider}" for provider in PROVIDERS)
ROUTES = (*STEADY_ROUTES, *DENIED_ROUTES, *VISITOR_ROUTES)

VISITORS = "/run/netmesh"
"""Where `load` keeps a state directory for each visitor, and the link `current` to the latest."""
