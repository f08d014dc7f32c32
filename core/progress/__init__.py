"""How far each source has read."""
