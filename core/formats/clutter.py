"""The names of files that hold no data, or not yet."""

UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp", "~")
"""The endings under which programs write a file before they give it its name."""


def is_clutter(name: str) -> bool:
    """Whether a file manager or an editor made the file for its own use."""
    return name.startswith((".", "~$")) or name.lower() in ("thumbs.db", "desktop.ini")
