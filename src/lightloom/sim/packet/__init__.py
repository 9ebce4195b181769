"""The packet-level simulator of a RoCE fabric."""
