"""What a user can ask of a run."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from millpond.diagnostics import ProjectError
from millpond.stores.partitions import NULL_FOLDER, distinct
from millpond.stores.selection import PartitionValues

MAX_PARALLELISM = 256


@dataclass(frozen=True)
class RunOptions:
    """The arguments of one run."""

    feed: str | None = None
    """A feed selector; without it, every action runs."""
    name: str | None = None
    """The application's name, for expressions; without it, the selector."""
    reference_time: datetime | str | None = None
    """The run's one clock, in UTC unless it has a zone; without it, now."""
    test: Literal["config", "dry-run"] | None = None
    """Stop after loading and selecting, or after checking too."""
    engine: Literal["duckdb", "spark"] = "duckdb"
    remote: str | None = None
    """A Spark Connect address."""
    master: str | None = None
    """The master of a Spark that Millpond starts."""
    partition_values: Sequence[Mapping[str, Any]] = ()
    """Work on these partitions alone, such as `[{"dt": "2024-01-31"}]`. None is the partition of null."""
    resume: bool = False
    """If the last such run failed, go on with it and skip the actions that it has finished."""
    resume_alike: bool = False
    """Likewise, but only for a run with these very options, and with no note if there is none."""
    key: str | None = None
    """All runs with one key are attempts of one run. Once that has succeeded, they do nothing."""
    full_refresh: bool = False
    """Rebuild everything selected, or the given partitions of it. A history is left as it is."""
    force: bool = False
    """Let a full refresh drop rows whose input is gone."""
    accept_changes: bool = False
    """Let actions that have stopped go on, with their stored rows as they are."""
    parallelism: int = 1
    """How many actions may run at once."""
    preview: bool = False
    """Compute everything and tell what would change, but publish nothing."""
    streaming: bool = False
    """Run again and again, until a batch fails or the process is interrupted."""

    def __post_init__(self) -> None:
        if not 1 <= self.parallelism <= MAX_PARALLELISM:
            raise ProjectError(f"--parallelism is {self.parallelism}", hint=f"give 1 to {MAX_PARALLELISM}")
        for one, other in _EXCLUSIVE:
            if getattr(self, one) and getattr(self, other):
                raise ProjectError(f"--{one} and --{other} exclude each other".replace("_", "-"))
        if self.force and not self.full_refresh:
            raise ProjectError("--force applies only to --full-refresh")
        object.__setattr__(self, "partition_values", distinct(map(_as_text, self.partition_values)))

    @property
    def scope(self) -> dict[str, Any]:
        """What the attempts of one run have in common."""
        return {name: getattr(self, name) for name in ("name", "feed", "partition_values", "full_refresh")}


_EXCLUSIVE = (
    ("full_refresh", "accept_changes"),
    ("full_refresh", "streaming"),
    ("preview", "streaming"),
    ("preview", "resume"),
)


def _as_text(values: Mapping[str, Any]) -> PartitionValues:
    if not isinstance(values, Mapping) or not values:
        raise ProjectError("partition values are a list of mappings", hint='such as [{"dt": "2024-01-31"}]')
    for column, value in values.items():
        if value == "":
            hint = f"an empty string cannot be told from null, which is written {NULL_FOLDER}"
            raise ProjectError(f"the partition value of '{column}' is empty", hint=hint)
    return {column: _value_text(value) for column, value in values.items()}


def _value_text(value: object) -> str | None:
    if value in (None, NULL_FOLDER):
        return None
    return str(value).lower() if isinstance(value, bool) else str(value)


def parse_partition_values(single: Sequence[str], multiple: Sequence[str]) -> list[PartitionValues]:
    """`dt=1,2` gives two partitions, as `dt=1,city=a;dt=2,city=b` does. A backslash escapes `,` and `;`."""
    found: list[PartitionValues] = []
    for text in single:
        column, values = _assignment(text, "--partition-values dt=20240101,20240102")
        if stray := next((one for one in _split(values, ",")[1:] if re.match(r"\s*\w+=", one)), None):
            hint = "for several columns use --multi-partition-values; write \\= for a = inside a value"
            raise ProjectError(f"'{stray}' stands among the values of '{column}'", hint=hint)
        found += [{column: _unescaped(value)} for value in _split(values, ",")]
    for partition in (one for text in multiple for one in _split(text.removesuffix(";"), ";")):
        pairs = [_assignment(one, '--multi-partition-values "a=1,b=x;a=2,b=y"') for one in _split(partition, ",")]
        if len({column.lower() for column, _ in pairs}) < len(pairs):
            raise ProjectError(f"'{partition}' names a column twice", hint="put ; between two partitions")
        found.append({column: _unescaped(value) for column, value in pairs})
    return found


def _assignment(text: str, example: str) -> tuple[str, str]:
    column, is_pair, value = text.partition("=")
    if not is_pair or not column.strip():
        raise ProjectError(f"'{text}' is not COLUMN=VALUE", hint=f"write it like {example}")
    return column.strip(), value


def _split(text: str, separator: str) -> list[str]:
    pieces = [""]
    for token in re.findall(r"\\[,;=\\]|.", text, re.DOTALL):
        if token == separator:
            pieces.append("")
        else:
            pieces[-1] += token
    return pieces


def _unescaped(text: str) -> str:
    return re.sub(r"\\([,;=\\])", r"\1", text.strip())


def reference_time(given: datetime | str | None) -> datetime:
    """In UTC, and in whole milliseconds, which is how finely a history tells versions apart."""
    try:
        time = datetime.fromisoformat(given) if isinstance(given, str) else given or datetime.now(UTC)
    except ValueError:
        raise ProjectError(f"'{given}' is not an ISO time", hint="write it like 2024-01-31T06:00:00Z") from None
    if not 1 < time.year < 9999:
        raise ProjectError(f"the reference time {time} is not between the years 2 and 9998")
    time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return time.replace(microsecond=time.microsecond // 1000 * 1000)
