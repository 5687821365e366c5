"""Sets up and runs the Genesis core's Network Authority. The trust protocol is all the core's."""
