"""Steps that reshape rows."""
