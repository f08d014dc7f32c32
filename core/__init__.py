"""Every rule, once."""

import zoneinfo

# Time zones come from the package tzdata alone. The system's database may be older than DuckDB's, or absent.
zoneinfo.reset_tzpath(())
