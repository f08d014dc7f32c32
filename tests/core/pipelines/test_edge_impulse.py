import pytest

from core.errors import RequestError
from core.pipelines.edge_impulse import translate
from tests.support.cli import cli  # noqa: F401


def test_a_copied_step_becomes_a_block_and_its_target():
    ours = {"use": "list_files", "path": "in"}
    copied = {
        "name": "Check",
        "filter": "dataset = 'raw'",
        "transformationBlockId": 12,
        "transformationParallel": 4,
        "parameters": {"strict": True},
        "uploadType": "dataset",
        "outputDatasetName": "checked",
        "outputDatasetBucketId": 1,
    }
    standalone = {"name": "Fetch", "transformationBlockId": 3, "uploadType": "dataset", "filter": ""}

    assert translate([ours, copied, standalone]) == [
        [ours],
        [
            {
                "use": "block",
                "block": "12",
                "filter": "dataset = 'raw'",
                "parameters": {"strict": "true"},
                "parallel": 4,
            },
            {"use": "write_dataset", "dataset": "checked"},
        ],
        [{"use": "block", "block": "3"}],
    ]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"builtinTransformationBlock": {"type": "project-action"}}, "built-in action project-action"),
        ({"transformationBlockId": "twelve"}, "wrong at transformationBlockId"),
        ({}, "does nothing"),
    ],
)
def test_a_step_that_cannot_work_is_refused_by_name(fields, said):
    with pytest.raises(RequestError, match=f"Retrain.*{said}"):
        translate([{"name": "Retrain", **fields}])


def test_the_keys_of_a_hosted_project_are_not_stored(deck, cli):
    deck.apply({"name": "Cut", "transformationBlockId": 1, "projectId": 7, "projectApiKey": "ei_hosted"})
    exported = cli("export", "test").stdout
    assert "write_project" in exported and "ei_hosted" not in exported
