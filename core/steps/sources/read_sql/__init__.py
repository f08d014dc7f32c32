"""The step `read_sql`, which is in `step`, and its parts."""
