"""Flow control for messages: what a sender may have begun and not finished.

Messages are sorted by size into lanes. Each lane has a budget of its own and takes its turn on
the wire, so a large message holds up no small one. The budgets are constants of the protocol,
which lets a receiver enforce them with no credit to exchange and no way to deadlock.
"""

from netmesh.base.limits import KIB, MAX_MESSAGE, MIB

LANE_SIZES = (64 * KIB, MIB, 8 * MIB, MAX_MESSAGE)
LANE_BUDGETS = (8 * MIB, 16 * MIB, 32 * MIB, 2 * MAX_MESSAGE)
MIN_COST = 2 * KIB
"""What the smallest message takes from a budget, which bounds their number too."""
MIN_BULK_COST = 8 * KIB

MAX_OPEN_BYTES = sum(LANE_BUDGETS)
MAX_OPEN_MESSAGES = 8192
