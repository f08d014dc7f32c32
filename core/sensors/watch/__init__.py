"""What each run finds out about its sensors, so that no screen has to scan the history."""
