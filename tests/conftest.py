import signal

from hypothesis import HealthCheck, settings

settings.register_profile(
    "netmesh",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("netmesh")

# A shell starts a background job with SIGINT ignored, which every process of a test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
