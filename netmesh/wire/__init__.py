"""Byte layouts: datagrams, the records inside them and call frames."""
