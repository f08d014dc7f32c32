"""The step `write_http`, which is in `step`, and its parts."""
