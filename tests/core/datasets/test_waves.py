"""A recording that is shorter than its header says stays out until it is whole."""

import io
import struct
import wave

import pytest

from core.datasets.waves import CutShort, require_whole
from core.operations.data.datasets import find_items
from core.operations.data.projects import find_samples, remove_items
from tests.support.blocks import LIST, problems_of, scripts  # noqa: F401

KEEP = {"use": "write_dataset", "dataset": "raw"}, {"use": "write_project", "project": "words"}


def recording(level=1):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes([level]) * 1000)
    return file.getvalue()


def with_length(length):
    return recording()[:40] + struct.pack("<I", length) + recording()[44:]


def as_rf64(length):
    sizes = b"ds64" + struct.pack("<IQQQI", 28, length + 72, length, 0, 0)
    return b"RF64\xff\xff\xff\xffWAVE" + sizes + with_length(2**32 - 1)[12:]


WITH_NOTES = recording()[:36] + b"LIST\x03\0\0\0abc\0" + recording()[36:]
STREAMS = [with_length(length) for length in (0, 2**31 - 1, 2**31, 0x7FFFF000, 2**32 - 1)]


def test_a_whole_or_streamed_recording_passes_and_any_part_of_one_does_not(tmp_path):
    path = tmp_path / "a.WAV"
    for content in (recording(), WITH_NOTES, as_rf64(1000), as_rf64(0), b"not a sound", *STREAMS):
        path.write_bytes(content)
        require_whole(str(path))
    for content in (recording(), WITH_NOTES, as_rf64(1000)):
        for size in range(len(content)):
            path.write_bytes(content[:size])
            with pytest.raises(CutShort):
                require_whole(str(path))


def held(deck):
    items, samples = find_items(deck.workspace, "raw").items, find_samples(deck.workspace, "words").samples
    return [item.name for item in items], [(deck.folder / each.path).stat().st_size for each in samples]


def test_a_cut_recording_is_a_reject_until_it_is_whole_and_displaces_no_whole_one(deck):
    folder = deck.write("incoming/a.wav", "").parent
    (folder / "a.wav").write_bytes(recording(1))
    (folder / "b.wav").write_bytes(recording(2)[:500])
    run = deck.run(LIST, *KEEP)
    assert "b.wav is cut short: it has 500 bytes" in deck.rejected(run, "list_files")[0]["reason"]
    assert held(deck) == (["a.wav"], [1044])

    (folder / "a.wav").write_bytes(recording(1)[:500])
    (folder / "b.wav").write_bytes(recording(2))
    assert deck.run().rejected == 1
    assert held(deck) == (["a.wav", "b.wav"], [1044, 1044])


def test_a_block_that_leaves_a_cut_recording_has_failed_on_its_item(deck, scripts):
    deck.write("incoming/a.wav", "").write_bytes(recording())
    deck.write("incoming/b.wav", "").write_bytes(recording(2) + bytes(100))

    run = deck.run(LIST, scripts.add("trim", 'head -c -50 "$1" > "$2/out.wav"'), *KEEP)

    assert "out.wav is cut short" in deck.rejected(run, "trim")[0]["reason"]
    assert held(deck)[0] == ["b.wav"]


def test_a_cut_sample_of_an_earlier_version_is_a_problem_until_it_is_removed(deck, monkeypatch):
    deck.write("incoming/a.wav", recording(1))
    cut = deck.write("incoming/b.wav", recording(2)[:500])
    with monkeypatch.context() as earlier:
        earlier.setattr("core.datasets.items.require_whole", lambda path: None)
        deck.run(LIST, *KEEP)
    cut.unlink()

    deck.run()
    assert problems_of(deck) == ["cut samples"]

    remove_items(deck.workspace, "words", ["b.wav"])
    deck.run()
    assert problems_of(deck) == []
