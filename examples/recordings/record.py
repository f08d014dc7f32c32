"""Stands in for the devices: record.py COUNT adds that many synthetic recordings to ./incoming."""

import json
import math
import sys
import wave
from array import array
from pathlib import Path

LABELS = ("yes", "no", "stop")
DEVICES, SPEAKERS = 6, 40


def record(incoming: Path, count: int) -> None:
    """Each recording depends only on its number. One in 25 is clipped, and one in 40 has the wrong rate."""
    first = len(list(incoming.glob("*/*.json")))
    for number in range(first, first + count):
        path = incoming / f"device-{number % DEVICES + 1}" / f"{number // DEVICES + 1:03}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        rate = 11025 if number % 40 == 17 else 16000
        peak = 32767 if number % 25 == 9 else 4000 + number % 25000
        cycle = array("h", (round(peak * math.cos(math.tau * step / 50)) for step in range(50)))
        with wave.open(str(path), "wb") as recording:
            recording.setparams((1, 2, rate, 0, "NONE", ""))
            recording.writeframes((cycle * (400 + number % 97)).tobytes())
        facts = {"label": LABELS[number % len(LABELS)], "speaker": f"speaker-{number * 7 % SPEAKERS + 1}"}
        path.with_suffix(".json").write_text(json.dumps(facts))


if __name__ == "__main__":
    record(Path("incoming"), int(sys.argv[1]))
