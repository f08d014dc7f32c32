"""Every pipeline that the release showed its users still applies.

The files are frozen copies. Where the manual gave only steps or only settings, the rest was filled in.
"""

import shutil

import pytest

from tests.released.unpacking import V1
from tests.support.cli import cli  # noqa: F401

FOLDER = V1 / "pipelines"
BLOCKS = {"check": "{labels}", "resample": "{rate}"}


@pytest.mark.parametrize("name", sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*")))
def test_a_released_pipeline_applies(cli, tmp_path, name):
    file = shutil.copy(FOLDER / name, tmp_path)
    for block, parameter in BLOCKS.items():
        if f"block: {block}" in (FOLDER / name).read_text():
            (folder := tmp_path / block).mkdir()
            cli("block", "add", folder, "--", "echo", "{in_file}", "{out_dir}", parameter)

    cli("apply", file)

    assert cli.json("list")
