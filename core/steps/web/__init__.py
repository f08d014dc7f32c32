"""Steps that ask the web, or read its pages and images."""
