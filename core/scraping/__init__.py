"""What the web steps share: pages, work for each row, and outside providers."""
