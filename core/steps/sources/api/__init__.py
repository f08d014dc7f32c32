"""The parts of `read_http`."""
