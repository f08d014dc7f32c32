"""A workspace on a read-only mount, or one that belongs to someone else, can be looked at."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from core.operations.running import runs
from core.service.jobs import claim
from tests.support.loading import ONE_ROW
from tests.support.runs import present

# Without these capabilities, root too must obey a file's mode.
OBEYING_MODES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


@pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
@pytest.mark.parametrize("beside", [(), ("-wal",), ("-wal", "-shm")])
def test_list_reads_all_that_was_saved_and_a_change_is_refused(deck, workspace, tmp_path, beside):
    deck.run(ONE_ROW)
    with present(workspace) as node:
        claim(workspace, runs.start_run(workspace, "test").id, node)  # A lost run, which a look would end.
    if not beside:
        workspace.close()
    (home := tmp_path / "copy").mkdir()
    for ending in ("", *beside):
        shutil.copy(workspace.home / f"store.db{ending}", home)
        (home / f"store.db{ending}").chmod(0o400)
    home.chmod(0o500)

    def pipedeck(*words):
        command = [*OBEYING_MODES, sys.executable, "-m", "console", "--home", home, *words]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert [each["last_rows"] for each in json.loads(pipedeck("list", "--json").stdout)] == [1]
    if not beside:
        assert "is read-only" in pipedeck("pause", "test").stderr
