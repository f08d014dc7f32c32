"""The ways to reach a server: HTTP, SQL databases, and folders here or elsewhere."""
