"""How `write_files` keeps a table in files: the formats, and the merging of new rows with stored ones."""
