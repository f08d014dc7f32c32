"""What a sink has missed while it failed, of sources that are read whole."""
