"""Named connections: saving, listing, testing and holding them."""
