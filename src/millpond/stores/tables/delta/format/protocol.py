"""Which of Delta's features a table has, which of them we honour, and which a table's columns and properties need."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from millpond.stores.tables.delta.format.commits import Action

_LEGACY = {
    "appendOnly": 2,
    "invariants": 2,
    "checkConstraints": 3,
    "changeDataFeed": 4,
    "generatedColumns": 4,
    "columnMapping": 5,
    "identityColumns": 6,
}
"""The features that a writer version below 7 implies, each with the first such version."""
_READABLE = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview"),
    # A column of that type is refused by itself.
    *("variantType", "variantType-preview", "variantShredding", "variantShredding-preview"),
}
WRITABLE = {
    *_LEGACY,
    *_READABLE,
    *("allowColumnDefaults", "clustering", "domainMetadata", "inCommitTimestamp", "rowTracking"),
}
DELETION_VECTORS = "delta.enableDeletionVectors"
COLUMN_MAPPING = "delta.columnMapping.mode"
COMMIT_TIMESTAMPS = "delta.enableInCommitTimestamps"
CONSTRAINT = "delta.constraints."
FEATURE = "delta.feature."
_VERSIONS = ("delta.minReaderVersion", "delta.minWriterVersion")
_SWITCHES = {
    "delta.appendOnly": "appendOnly",
    "delta.enableChangeDataFeed": "changeDataFeed",
    "delta.enableTypeWidening": "typeWidening",
    DELETION_VECTORS: "deletionVectors",
    COMMIT_TIMESTAMPS: "inCommitTimestamp",
}


class TableProtocol(NamedTuple):
    """A table's `protocol` action. The default is that of a plain table."""

    action: Action = {"minReaderVersion": 1, "minWriterVersion": 2}

    @property
    def features(self) -> set[str]:
        """Those that a writer must honour, whether they are listed or implied by the version."""
        version = self.action["minWriterVersion"]
        if version >= 7:
            return {*(self.action.get("writerFeatures") or ()), *(self.action.get("readerFeatures") or ())}
        return {name for name, since in _LEGACY.items() if since <= version}

    @property
    def allows_column_mapping(self) -> bool:
        return self.action["minReaderVersion"] == 2 or "columnMapping" in (self.action.get("readerFeatures") or ())

    def unreadable(self) -> str | None:
        """What keeps us from reading the table."""
        if (version := self.action["minReaderVersion"]) > 3:
            return f"reader version {version}"
        unknown = set(self.action.get("readerFeatures") or ()) - _READABLE
        return f"the feature {min(unknown)}" if unknown else None

    def unwritable(self) -> str | None:
        """What a write of ours would break."""
        if (version := self.action["minWriterVersion"]) > 7:
            return f"writer version {version}"
        unknown = self.features - WRITABLE
        return f"the feature {min(unknown)}" if unknown else None

    def with_features(self, needed: set[str]) -> TableProtocol:
        """The least protocol that has these features too. It loses none, not even an implied one."""
        if needed <= self.features:
            return self
        features = self.features | needed
        if self.action["minWriterVersion"] < 7 and features <= _LEGACY.keys():
            reader = max(self.action["minReaderVersion"], 2 if "columnMapping" in needed else 1)
            return TableProtocol(
                {"minReaderVersion": reader, "minWriterVersion": max(map(_LEGACY.__getitem__, features))}
            )
        for_readers = sorted(features & _READABLE)
        action: Action = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": sorted(features)}
        if for_readers or self.action["minReaderVersion"] == 3:
            action |= {"minReaderVersion": 3, "readerFeatures": for_readers}
        return TableProtocol(action)


def is_on(properties: Mapping[str, str], name: str) -> bool:
    return properties.get(name, "").lower() == "true"


def features_asked(properties: Mapping[str, str]) -> set[str]:
    """The features that setting these properties needs."""
    features = {feature for name, feature in _SWITCHES.items() if is_on(properties, name)}
    features |= {name.removeprefix(FEATURE) for name in properties if name.startswith(FEATURE)}
    if any(name.startswith(CONSTRAINT) for name in properties):
        features.add("checkConstraints")
    if properties.get(COLUMN_MAPPING, "none").lower() != "none":
        features.add("columnMapping")
    if properties.get("delta.checkpointPolicy", "").lower() == "v2":
        features.add("v2Checkpoint")
    if (version := properties.get("delta.minWriterVersion", "")).isdecimal() and int(version) < 7:
        features |= {name for name, since in _LEGACY.items() if since <= int(version)}
    if features & {"rowTracking", "clustering"}:
        features.add("domainMetadata")
    return features


def stored_properties(properties: Mapping[str, str]) -> dict[str, str]:
    """Without those that only ask for a protocol, which the protocol itself records."""
    return {name: value for name, value in properties.items() if not name.startswith((FEATURE, *_VERSIONS))}
