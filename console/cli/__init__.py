"""The `pipedeck` command."""
