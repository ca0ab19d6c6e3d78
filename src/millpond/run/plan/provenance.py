"""What an output remembers of how it was made. It is stored in the output's mark, in the same commit as its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from millpond.run.plan.fingerprint import Fingerprint
from millpond.stores.tracking.versions import Version

STALE = ""
"""In place of a token: the partition was taken in once, and has to be taken in again."""
KEPT = "kept"
"""In place of a write's id: the partition stays, though the rows that it was made from are gone."""
INHERITED = "0"
"""In place of a write's id: the partition's rows are older than its provenance."""

Loss = Literal["no", "maybe", "yes"]


@dataclass(frozen=True)
class InputRecord:
    """How far an output has taken in one input."""

    id: str
    """What the project called the input then. The input itself is known by its address."""
    version: Version = field(default_factory=dict)
    """The partitions that were taken in, as they were then."""
    expiries: int = 0
    """How often rows had expired from the input by then."""
    generation: str = ""
    """The input's generation then."""


@dataclass(frozen=True)
class RowCounts:
    """How many rows of one input lie behind each partition of an output that is not partitioned like it."""

    rows: Mapping[str, int]
    frozen: Mapping[str, int]
    """The partitions that have lost input rows, each with the number that it was made from."""
    files: Mapping[str, int]
    """For a folder without partitions, digests of the names of its files. A mapping is stored in smaller patches."""


@dataclass(frozen=True)
class Provenance:
    """The definition and the inputs from which one writer has made its rows of one output."""

    action: str
    fingerprint: Fingerprint
    inputs: Mapping[str, InputRecord] = field(default_factory=dict)
    """By address."""
    partitions: Mapping[str, str] = field(default_factory=dict)
    """Those in which this writer has rows, each with the id of the write that last changed it, or `KEPT`."""
    row_counts: Mapping[str, RowCounts] = field(default_factory=dict)
    """By address, for inputs that may expire in part."""
    newest_file: int = 0
    """When the newest file that it has taken in from a partitioned source was modified, in nanoseconds."""
    input_columns: str = ""
    """A digest of the columns that were read. Under other columns, the same rows may give another result."""
    is_partial: bool = False
    """The last write was narrowed or limited, so there may be work left although no input has changed."""
    expiries: int = 0
    """Counts the writes in which a new delivery took the place of earlier rows, which readers may want to keep."""
    generation: str = ""
    """Changes when the rows are made anew, so that a reader does not take them for a new delivery."""
    lost_input: Loss = "no"
    """Whether some rows were made from input that is no longer there, so that a rebuild would drop them."""
    is_mixed: bool = False
    """Some rows were made by an earlier definition."""
    inherited: Version | None = None
    """The version that the output had when it first got a provenance, for readers that have none yet."""
    runs: Sequence[str] = ()
    """The last runs that added rows which a retry would add again."""
    loaded_at: str | None = None
    """For a history that takes several partitions in one run: the time of the last one."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """What the writer needs in its next load, and cannot tell from the stored rows."""

    def to_json(self) -> dict[str, Any]:
        """Leaves out what has its default, as most of it does."""
        usual = Provenance("", self.fingerprint)
        stored = {name: value for name, value in vars(self).items() if value != getattr(usual, name)}
        stored["fingerprint"] = self.fingerprint.to_json()
        stored["inputs"] = {address: vars(record) for address, record in self.inputs.items()}
        if self.row_counts:
            stored["row_counts"] = {address: vars(counts) for address, counts in self.row_counts.items()}
        if self.runs:
            stored["runs"] = list(self.runs)
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Provenance:
        parsed = {
            "fingerprint": Fingerprint.from_json(stored["fingerprint"]),
            "inputs": {address: InputRecord(**record) for address, record in stored["inputs"].items()},
            "row_counts": {address: RowCounts(**counts) for address, counts in stored.get("row_counts", {}).items()},
            "runs": tuple(stored.get("runs", ())),
        }
        return cls(**{**stored, **parsed})
