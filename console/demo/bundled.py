"""Where the examples are: a link in a checkout, and a copy in an installed package."""

from pathlib import Path

EXAMPLES = Path(__file__).with_name("examples")
