"""Example pipelines, and the loopback services that they use."""

from pathlib import Path

EXAMPLES = Path(__file__).with_name("examples")
"""A link in a checkout, and a copy in an installed package."""
