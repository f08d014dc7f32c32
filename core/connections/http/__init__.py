"""The one HTTP client."""

import sys

# httpx loads its own command line, with click, rich and pygments, unless that import fails. This saves a run 40 ms.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
