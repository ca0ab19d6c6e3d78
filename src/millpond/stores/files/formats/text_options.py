"""The options that CSV, JSON and XML share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from millpond.diagnostics import Diagnostic
from millpond.sql.spark.translation.date_patterns import printer
from millpond.sql.spark.translation.values import Mistake, Unsupported
from millpond.stores.files.formats.format_inference import Declared
from millpond.stores.files.formats.packing import codec_named, encoding_problems
from millpond.stores.files.settings import FileOptions


class TextOptions(FileOptions):
    """How values and characters are spelled in a file."""

    ignored_settings = "multi_line sampling_ratio"
    reading_settings = "mode decimal_separator truncate_to_microseconds"
    writing_settings = "compression codec"

    encoding: str | None = None
    """The character set, such as `windows-1252`. Without it, UTF-8 or, on reading, UTF-16."""
    charset: str | None = None
    """The same as `encoding`."""
    compression: str | None = None
    """For writing: `gzip`, `bzip2`, `xz`, `zstd`, `zip` or `none`. Reading recognises each."""
    codec: str | None = None
    """The same as `compression`; also the name of Hadoop's class."""
    date_format: str | None = None
    """A Spark pattern for dates, such as `dd/MM/yyyy`."""
    timestamp_format: str | None = None
    """A Spark pattern for timestamps."""
    timestamp_ntz_format: str | None = None
    """A Spark pattern for timestamps without a zone. Without it, `timestampFormat`."""
    decimal_separator: Literal[".", ","] | None = None
    """For reading numbers such as `1,234`, where the files do not tell. The other sign then groups thousands."""
    truncate_to_microseconds: bool = False
    """On reading, drop the digits of a second beyond the sixth. Otherwise they are an error, unless they are zeros."""
    mode: Literal["FAILFAST", "PERMISSIVE"] = "FAILFAST"
    """Accepted; what is malformed always fails the read."""
    multi_line: bool = True
    """Accepted; values may always span lines."""
    sampling_ratio: float = 1
    """Accepted; types are inferred from all rows."""

    @property
    def character_set(self) -> str:
        return self.encoding or self.charset or "UTF-8"

    @property
    def packing(self) -> str | None:
        return codec_named(self.compression or self.codec)

    @property
    def declared(self) -> Declared:
        local = self.timestamp_ntz_format or self.timestamp_format
        return Declared(
            self.date_format, self.timestamp_format, local, self.decimal_separator, self.truncate_to_microseconds
        )

    def problems(self) -> Iterator[Diagnostic]:
        yield from encoding_problems(self, "encoding", "charset")
        for field in ("compression", "codec"):
            if (
                (name := getattr(self, field))
                and name.lower() not in ("none", "uncompressed")
                and not codec_named(name)
            ):
                yield self.problem(field, f"cannot pack files with '{name}'", "use gzip, bzip2, xz, zstd or zip")
        yield from pattern_problems(self, "date_format", "timestamp_format", "timestamp_ntz_format")


def pattern_problems(options: FileOptions, *fields: str) -> Iterator[Diagnostic]:
    for field in fields:
        try:
            printer(getattr(options, field) or "", "UTC")
        except (Mistake, Unsupported) as error:
            yield options.problem(field, f"this pattern does not work: {error.args[0]}", "for example dd.MM.yyyy HH:mm")
