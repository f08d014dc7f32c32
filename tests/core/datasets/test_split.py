from collections import Counter

import pytest

from core.datasets.projects.split import Split


@pytest.mark.parametrize(
    ("content", "side"), [("a", "training"), ("e", "testing"), ("44", "training"), ("65", "testing")]
)
def test_the_default_split_agrees_with_edge_impulses_uploader(tmp_path, content, side):
    (tmp_path / "sample").write_text(content)
    assert Split({"training": 80, "testing": 20}).side_of_file(tmp_path / "sample") == side


def test_other_shares_are_kept_over_many_groups():
    shares = {"training": 70, "validation": 20, "testing": 10}
    sides = Counter(Split(shares).side_of_group(f"speaker {number}") for number in range(5000))
    assert {side: count / 50 for side, count in sides.items()} == pytest.approx(shares, abs=2)
