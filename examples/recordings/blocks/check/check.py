"""Marks a recording against a checklist. A failed rule is a mark; an unreadable file is an error."""

import argparse
import json
import sys
import wave
from array import array
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--in-file", required=True)
parser.add_argument("--out-directory", type=Path, required=True)
parser.add_argument("--metadata", type=json.loads, default={})
parser.add_argument("--rate", type=int, required=True)
parser.add_argument("--labels", required=True)
options, _ = parser.parse_known_args()

try:
    with wave.open(options.in_file) as recording:
        rate = recording.getframerate()
        samples = array("h", recording.readframes(recording.getnframes()))
except (wave.Error, EOFError) as error:
    sys.exit(f"not a WAV file: {error or 'it ends early'}")

rules = {
    "rate": rate == options.rate,
    "length": 1 <= len(samples) / rate <= 10,
    "label": options.metadata.get("label") in options.labels.split(","),
    "clipping": not {-32768, 32767} & set(samples),
}
marks = {f"ei_check_{rule}": int(passed) for rule, passed in rules.items()}
marks["ei_check"] = int(all(rules.values()))
# The line that names a failed rule becomes its reason.
print(f"rate {rate} Hz")
print(f"length {len(samples) / rate:.2f} s")
print(f"label {options.metadata.get('label')}")
print(f"clipping at {sum(abs(sample) >= 32767 for sample in samples)} samples")
update = {"version": 1, "action": "replace-checks", "metadata": marks}
(options.out_directory / "ei-metadata.json").write_text(json.dumps(update))
