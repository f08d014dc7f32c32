"""Health, as pure functions of stored facts and the time."""
