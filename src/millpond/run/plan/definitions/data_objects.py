"""What the settings of its inputs and outputs add to the definition of an action."""

from __future__ import annotations

from urllib.parse import parse_qsl, urlsplit

from millpond.diagnostics.masking import names_secret
from millpond.model import Settings
from millpond.run.plan.definitions.derivation import Derivation, InputDigest, OpenColumn, derive, digest
from millpond.run.plan.definitions.settings import Describer
from millpond.stores.columns.schemas import read_schema
from millpond.stores.store import Lake, Store

_SCHEMA = "schema_"
_SIGNATURES = ("sig", "signature", "x-amz-signature", "x-goog-signature")


def input_derivation(lake: Lake, store: Store, describer: Describer) -> Derivation:
    """The rows of an input, by where they are and how they are read."""
    # In a release, a source among the project's own files moves with each deployment.
    place = digest(store.address(lake).removeprefix(f"{lake.show(lake.root)}/"))
    settings = [*describer.block(store, without=(_SCHEMA,)), *_url_parameters(store)]
    columns = declared_columns(lake, store)
    exact = digest(settings, [column.digest for column in columns])
    # Without a schema all columns are read, so to declare the first ones is not to add them.
    rows = derive([], describer.notes, (place, exact), (place, settings, bool(columns)), columns)
    rows = rows._replace(inputs=(InputDigest(store.id, place, exact),))
    return rows.closed() if _schema_decides_rows(store) else rows


def declared_columns(lake: Lake, store: Store) -> list[OpenColumn]:
    """The columns of a data object's `schema`, whether that is DDL or a file."""
    if not store.optional_setting(_SCHEMA, str):
        return []
    by_position = _goes_by_position(store)
    return [
        OpenColumn(name.lower(), digest(name, str(type_), index if by_position else None))
        for index, (name, type_) in enumerate(read_schema(store, _SCHEMA, lake.pipeline) or ())
    ]


def quarantining(store: Store, describer: Describer) -> list[object]:
    """The constraints that take rows away. The others can only fail a run."""
    return [describer.block(constraint) for constraint in store.constraints if constraint.quarantine_id]


def _url_parameters(store: Store) -> list[tuple[str, str]]:
    """The parameters of a web service's URL, which its address leaves out, less those that are credentials."""
    url = store.optional_setting("url", str) or store.optional_setting("base_url", str)
    parameters = parse_qsl(urlsplit(url).query, keep_blank_values=True) if url else []
    return [(key, value) for key, value in parameters if not names_secret(key) and key.lower() not in _SIGNATURES]


def _goes_by_position(store: Store) -> bool:
    if csv := store.optional_setting("csv_options", Settings):
        return bool(csv.optional_setting("enforce_schema", bool) or not csv.optional_setting("header", bool))
    excel = store.optional_setting("excel_options", Settings)
    return excel is not None and not excel.optional_setting("use_header", bool)


def _schema_decides_rows(store: Store) -> bool:
    """Whether one more column may make rows bad, or multiply them."""
    csv = store.optional_setting("csv_options", Settings)
    if csv and csv.optional_setting("mode", str) == "DROPMALFORMED":
        return True
    switches = ("flatten", "treat_missing_columns_as_corrupt", "treat_superfluous_columns_as_corrupt")
    return any(store.optional_setting(name, bool) for name in switches)
