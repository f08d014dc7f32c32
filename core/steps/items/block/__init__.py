"""The step `block`, which is in `step`, and its parts."""
