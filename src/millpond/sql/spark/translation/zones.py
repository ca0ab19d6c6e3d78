"""Instants (TIMESTAMP) to local times (TIMESTAMP_NTZ) and back, as Java does it."""

from __future__ import annotations

import re
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from millpond.sql.spark.translation.values import Mistake, Value, fill, string

_UTC_NAMES = r"(?:UTC|GMT|UT)"
_OFFSET = rf"{_UTC_NAMES}?([+-])(\d\d?)(?::?(\d\d)(?::?(\d\d))?)?"
# The abbreviations that Java reads as regions.
_SHORT_IDS = {
    "ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo", "AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare", "CNT": "America/St_Johns", "CST": "America/Chicago", "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa", "ECT": "Europe/Paris", "IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan", "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico", "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh", "EST": "-05:00", "MST": "-07:00", "HST": "-10:00",
    "Z": "+00:00", "UT": "+00:00", "UTC": "+00:00", "GMT": "+00:00", "Etc/UTC": "+00:00",
}  # fmt: skip

_SHIFTED_LOCAL = "make_timestamp(epoch_us($0) + $1)"
_SHIFTED_INSTANT = "make_timestamptz(epoch_us($0) - $1)"
# When the clocks go back, ICU takes the second of the two instants and Java the first.
_REGION_INSTANT = (
    "invoke(lambda early: CASE WHEN timezone($1, early) = $0 THEN early ELSE timezone($1, $0) END, "
    "make_timestamptz(epoch_us(timezone($1, $0 - INTERVAL 24 HOUR)) + 86400000000))"
)
_OFFSET_MICROS = (
    "invoke(lambda o: CASE WHEN $0 IN ('Z', 'UT') THEN 0 WHEN o.h <> '' THEN "
    "(o.sign || '1000000')::BIGINT * (o.h::INT * 3600 + ('0' || o.m)::INT * 60 + ('0' || o.s)::INT) END, "
    f"regexp_extract($0, '^{_OFFSET}\\z', ['sign', 'h', 'm', 's']))"
)


@lru_cache(maxsize=256)
def find_zone(name: str) -> tzinfo:
    name = _SHORT_IDS.get(name, name)
    if (offset := re.fullmatch(_OFFSET, name)) and int(offset[2]) <= 18:
        seconds = int(offset[2]) * 3600 + int(offset[3] or 0) * 60 + int(offset[4] or 0)
        return timezone(timedelta(seconds=-seconds if offset[1] == "-" else seconds))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = "write a region, such as 'Europe/Zurich', or an offset, such as '+01:00'"
        raise Mistake(f"unknown time zone '{name}'", hint) from None


def to_local(instant: str, zone: str | Value) -> str:
    return _convert(instant, zone, _SHIFTED_LOCAL, "timezone($1, $0)")


def to_instant(local: str, zone: str | Value) -> str:
    return _convert(local, zone, _SHIFTED_INSTANT, _REGION_INSTANT)


def is_fixed(zone: str) -> bool:
    return not isinstance(find_zone(zone), ZoneInfo)


def _convert(time: str, zone: str | Value, shifted: str, regional: str) -> str:
    if isinstance(zone, Value) and zone.literal is None:
        by_offset = fill(shifted, "$0", "shift")
        template = f"invoke(lambda shift: CASE WHEN shift IS NULL THEN {regional} ELSE {by_offset} END, "
        return fill(f"{template}{fill(_OFFSET_MICROS, '$1')})", time, zone)
    found = find_zone(zone if isinstance(zone, str) else zone.literal)
    if isinstance(found, ZoneInfo):
        return fill(regional, time, string(found.key))
    offset = found.utcoffset(None)
    return fill(shifted, time, str(int(offset.total_seconds()) * 10**6 if offset else 0))
