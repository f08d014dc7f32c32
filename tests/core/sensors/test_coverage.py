import random
import struct
import zlib

from core.clock import HOUR
from core.sensors.coverage import Day, Hour, Tallies


def test_hours_that_fill_in_no_order_keep_every_minute():
    names, chance = [f"s{n}" for n in range(8)], random.Random(0)
    minutes = {name: chance.sample(range(60), 60) for name in names}
    packed = None
    for turn in range(60):
        own = [minutes[name][turn] for name in names]
        times = [3 * HOUR + minute * HOUR // 60 for minute in own]
        day = Day(packed)
        assert day.add(Tallies(names, range(8), [3] * 8, [1 << m for m in own], [1] * 8, times, times)) == 8
        packed = day.pack()
    assert {Day(packed).hours(name)[3] for name in names} == {Hour(2**60 - 1, 60)}


def test_an_hour_that_zlib_stored_as_it_was_still_opens():
    parts = [zlib.compress(b'["A"]'), zlib.compress(struct.pack("<QII", 0b101, 2, 0), 0), *[b""] * 23]
    day = Day(struct.pack("<25I", *map(len, parts)) + b"".join(parts))
    assert day.hours("A") == [Hour(0b101, 2), *[Hour()] * 23]
