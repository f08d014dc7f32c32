"""All that depends on the operating system. No other package calls it in a way that only some systems have."""
