"""Steps that work on files and data items."""
