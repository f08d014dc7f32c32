"""What scripts leave running. A daemon escapes its parent and its process group, but not a subreaper."""

import ctypes
import os
import sys
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


class OrphanReaper:
    """Until `close`, an orphan becomes this process's child, so whatever ends the worker's tree finds it too."""

    def __init__(self) -> None:
        self._spared = set(psutil.Process().children())
        _adopt_orphans(True)

    def bury(self, awaited: set[int]) -> None:
        """Collect those that have exited, or each would hold a process id until the step's end."""
        for child in self._children():
            if child.pid not in awaited:
                with suppress(ChildProcessError):
                    os.waitpid(child.pid, os.WNOHANG)

    def close(self) -> None:
        while children := self._children():  # The death of each hands its own children over.
            for child in children:
                try:
                    child.kill()
                    child.wait()
                except psutil.Error:  # It has become another user's, as through sudo.
                    self._spared.add(child)
        _adopt_orphans(False)

    def _children(self) -> set[psutil.Process]:
        return set(psutil.Process().children()) - self._spared


def _adopt_orphans(adopt: bool) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopt))
