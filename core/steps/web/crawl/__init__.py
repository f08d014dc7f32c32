"""The step `crawl`, which is in `step`, and its parts."""
