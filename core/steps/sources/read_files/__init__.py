"""The step `read_files`, which is in `step`, and its parts."""
