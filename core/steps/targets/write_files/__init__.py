"""The step `write_files`, which is in `step`, and its parts."""
