"""What a served channel is called in the directory and at the gate."""

from netmesh.authority.channel import channel_hash


def listed_name(channel: str) -> str:
    """The name that a serving node announces. It finds an endpoint, and proves nothing."""
    return f"channel.{channel_hash(channel):016x}"


def publish_service(channel: str) -> str:
    return f"netmesh.{listed_name(channel)}.publish"


def subscribe_service(channel: str) -> str:
    return f"netmesh.{listed_name(channel)}.subscribe"
