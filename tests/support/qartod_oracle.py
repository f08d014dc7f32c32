"""Answers each line of JSON with ioos_qc's flags. It runs in an environment of its own.

With numpy and pandas beside it, pyarrow behaves otherwise than it does for users.
"""

import json
import sys

import numpy as np
from ioos_qc import qartod

for line in sys.stdin:
    asked = json.loads(line)
    values = np.array(asked["values"], dtype=float)
    times = np.datetime64("2026-01-01") + np.arange(len(values)) * np.timedelta64(asked["seconds"], "s")
    results = []
    for name, settings in asked["tests"]:
        timed = {"tinp": times} if name in ("rate_of_change_test", "flat_line_test") else {}
        results.append(getattr(qartod, name)(inp=values, **timed, **settings))
    print(json.dumps(np.ma.filled(qartod.qartod_compare(results), 9).tolist()), flush=True)
