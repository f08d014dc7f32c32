"""The parts of `write_http`."""
