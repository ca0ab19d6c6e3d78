from datetime import timedelta

import pytest

from millpond.model.durations import parse_duration, total_duration


@pytest.mark.parametrize(
    ("text", "length", "unit"),
    [
        ("1000ns", timedelta(microseconds=1), "nanosecond"),
        ("1ms", timedelta(milliseconds=1), "millisecond"),
        (" 10 Seconds ", timedelta(seconds=10), "second"),
        ("5m", timedelta(minutes=5), "minute"),
        ("1.5 h", timedelta(minutes=90), "hour"),
        ("-1 day", timedelta(days=-1), "day"),
        ("+2 weeks", timedelta(days=14), "week"),
    ],
)
def test_a_number_and_its_unit(text, length, unit):
    assert parse_duration(text) == (length, unit)


@pytest.mark.parametrize("text", ["", "5", "day", "1 month", "1ns", "1 day 2 hours", "9" * 18 + " days"])
def test_what_is_no_duration(text):
    assert parse_duration(text) is None


def test_the_parts_of_an_interval_add_up():
    assert total_duration("INTERVAL 1 week 2 days 12 hours") == timedelta(days=9, hours=12)
