"""A CSV of sensor readings, the same on every run: 100 sensors, each once a minute, 95% of them ok."""

from pathlib import Path

import duckdb

SENSORS = 100


def write_readings(path: Path, rows: int, warmer: float = 0) -> Path:
    """`warmer` is added to every temperature, which gives the same keys with other values."""

    def between(low: float, high: float, digits: int) -> str:
        return f"round({low} + {high - low} * (hash(n, '{low}') % 1000003) / 1000003, {digits})"

    duckdb.connect().sql(
        f"""SELECT strftime(TIMESTAMP '2025-01-01' + to_minutes(n // {SENSORS}), '%Y-%m-%dT%H:%M:%SZ') AS time,
                   printf('s%04d', n % {SENSORS}) AS sensor_id,
                   round({between(9, 33, 2)} + {warmer}, 2) AS temperature,
                   {between(20, 90, 2)} AS humidity,
                   {between(990, 1036, 2)} AS pressure,
                   {between(2.8, 4.2, 3)} AS battery,
                   CASE hash(n) % 40 WHEN 0 THEN 'warn' WHEN 1 THEN 'error' ELSE 'ok' END AS status
            FROM range({rows}) AS numbers(n)"""
    ).write_csv(str(path))
    return path
