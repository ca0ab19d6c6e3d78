"""A derived table takes the columns of its definition, with no `allowSchemaEvolution`."""

from __future__ import annotations

from millpond.actions.base import Runnable
from millpond.run.plan.fingerprint import Fingerprint, fingerprint_of
from millpond.run.plan.kinds import is_source, kind_of
from millpond.run.plan.writers import own_mark
from millpond.stores.store import Contents
from millpond.stores.tables.base import TableStore


def let_columns_follow(action: Runnable, contents: Contents) -> bool:
    """Lets the next write to these contents change their columns, if the project decides them. Tells whether it does.

    It does after an edit, and for a table that is made from the project's own. A source's new header is no such
    decision. A database's table, and one that the action has not written before, may have other users.
    """
    lake = contents.lake
    store = lake.store(contents.store.id)  # In a sandbox, that of the contents may be a stand-in.
    if isinstance(store, TableStore) and (store.runs_sql or store.allow_schema_evolution is False):
        return False
    if not contents.exists or not store.keeps_marks or len(lake.pipeline.writers[store.id]) > 1:
        return False
    if kind_of(lake, action, store.id) != "derived":
        return False
    mark = own_mark(lake, action, store.id, contents.marks())
    if not mark or not mark.provenance:
        return False
    if any(is_source(lake, id_) for id_ in action.inputs):
        earlier = Fingerprint.from_json(mark.provenance["fingerprint"])
        if not fingerprint_of(lake, action, store.id).difference(earlier):
            return False
    if isinstance(contents.store, TableStore):
        contents.store = contents.store.model_copy(update={"allow_schema_evolution": True})
    return True
