"""Steps that deliver rows."""
