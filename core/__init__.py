"""Every rule, once."""
