"""Blocks: scripts in any language, run under Edge Impulse's contract for transformation blocks."""
