"""The step `lookup`, which is in `step`, and its parts."""
