"""Pipeline definitions: their files, their validation and their graph."""
