"""Lowers a recording's rate by keeping every nth sample: resample.py IN_FILE OUT_DIR RATE."""

import sys
import wave
from array import array
from pathlib import Path

source, out, rate = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])

with wave.open(str(source)) as recording:
    stride, rest = divmod(recording.getframerate(), rate)
    samples = array("h", recording.readframes(recording.getnframes()))
if rest:
    sys.exit(f"the recording's rate is not a multiple of {rate}")

with wave.open(str(out / source.name), "wb") as result:
    result.setparams((1, 2, rate, 0, "NONE", ""))
    result.writeframes(samples[::stride].tobytes())
