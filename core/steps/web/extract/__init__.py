"""The step `extract`, which is in `step`, and its parts."""
