"""The step `read_http`, which is in `step`, and its parts."""
