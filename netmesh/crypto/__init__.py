"""Keys, the Noise handshake, the replay window and signed records."""
