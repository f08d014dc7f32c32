"""What forms call a setting. A step's own `title` goes first, and an unlisted name is written as words."""

import re

_SECTION = re.compile(r"^(headers|params|with)\.")
"""A preset's question is about a value, wherever that is sent."""
_EVERYWHERE = {
    "accept": "Accept answer if",
    "after": "Run after",
    "alert_webhook": "Alerts' webhook",
    "api_key": "API key",
    "auth": "Login",
    "auth.basic.password": "Password",
    "auth.basic.user": "User",
    "auth.bearer": "Bearer token",
    "auth.oauth2.client_id": "Client id",
    "auth.oauth2.client_secret": "Client secret",
    "auth.oauth2.token_url": "Token address",
    "backtrack": "Reach back",
    "base_url": "Server",
    "ca_file": "Certificates",
    "carry": "Copy to rows",
    "closed": "Closed periods",
    "cron": "Or cron",
    "decimal": "Decimal mark",
    "drop": "Leave out",
    "earliest": "Earliest time",
    "each": "Row for each",
    "expect": "Expect at least",
    "follow": "Follow links",
    "form": "Form body",
    "ftp": "FTP login",
    "headers.X-API-Key": "API key",
    "headers.X-Api-Key": "API key",
    "headers.X-Api-Secret": "API secret",
    "how": "Keep unmatched",
    "idempotent": "Safe to repeat",
    "incremental": "Only what is new",
    "into": "New column",
    "json": "JSON body",
    "ll": "Around point",
    "max_future": "Furthest ahead",
    "max_pages": "Most pages",
    "max_rejects": "Most rejects",
    "max_rows": "Most rows",
    "max_size": "Largest answer",
    "member": "Files in zip",
    "memory": "Memory limit",
    "min_score": "Least likeness",
    "missing": "Missing values",
    "org": "Organization",
    "parallel": "At once",
    "params": "Query",
    "params.api-key": "API key",
    "params.api_key": "API key",
    "partial": "Allow partial",
    "rate": "Rate limit",
    "recorded_rows": "Rows to record",
    "rest": "Rest between runs",
    "s3": "S3 login",
    "sftp": "SFTP login",
    "sql": "SQL",
    "timeout": "Time limit",
    "timezone": "Time zone",
    "types": "Column types",
    "url": "Address",
    "where": "Keep rows where",
    "with": "Preset values",
}
_IN_ANY_STEP = {
    "series": "Series columns",
    "time": "Time column",
    "id": "Step name",
    "keep": "Keep history for",
    "key": "Key columns",
    "text": "Text body",
}


def label_of(key: str, in_step: bool = False) -> str:
    labels = _EVERYWHERE | _IN_ANY_STEP if in_step else _EVERYWHERE
    words = _SECTION.sub("", key).replace("_", " ").replace(".", " ")
    return labels.get(key) or words[:1].upper() + words[1:]
