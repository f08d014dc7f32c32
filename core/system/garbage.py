"""When Python looks for garbage."""

import gc

_PAUSED = 1_000_000
_BATCH = 50_000


def pause_for_imports() -> None:
    """With garbage collected during the imports, `list` takes 1.3 times as long and `run` 1.2."""
    gc.set_threshold(_PAUSED)


def end_pause() -> None:
    if gc.get_threshold()[0] == _PAUSED:
        collect_in_batches()


def collect_in_batches() -> None:
    """What is imported by now lives as long as the process, and needs no looking at.

    At Python's usual batch of 700 objects, screens take 1.3 to 1.4 times as long to open.
    """
    gc.freeze()
    gc.set_threshold(_BATCH)
