"""One screen a file. Screens hold no rules: they call core.operations."""
