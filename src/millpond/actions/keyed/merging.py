"""The save mode Merge: an upsert by primary key, which writes only the rows that it changes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sqlglot import exp

from millpond.actions.keyed.keys import extended, one_per_key, only, stored_for, without
from millpond.actions.rows.save_modes import SaveModeMergeOptions
from millpond.actions.rows.saving import WriteResult
from millpond.actions.rows.writer import Writer
from millpond.actions.step import Step
from millpond.diagnostics import DataError, Origin, ProjectError
from millpond.engines import Engine, Frame, trees
from millpond.quality import terms
from millpond.quality.showing import describe_keys
from millpond.sql.types import UNKNOWN, Field, Schema
from millpond.stores.change import Change, Keys
from millpond.stores.columns.evolution import conform, wider
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Contents, Store
from millpond.stores.tables.base import refuse_missing_columns

_PRESENT = "_mp_present"
_EFFECT = "_mp_effect"
_CONDITIONS = (
    *("delete_condition", "update_condition", "update_existing_condition"),
    *("insert_condition", "additional_merge_predicate"),
)


class Merge(Writer):
    """Inserts, updates and deletes rows by primary key, as the merge options say."""

    def __init__(self, store: Store, options: SaveModeMergeOptions | None, origin: Origin | None) -> None:
        self._store = store
        self._key = store.primary_key
        self._origin = origin
        self._options = options or SaveModeMergeOptions.model_construct()
        self._is_plain = options is None

    def output_rows(self, step: Step, frame: Frame) -> Frame:
        """Gives the rows as they would be inserted, and raises the mistakes in the options."""
        if self._is_plain:
            return frame
        options = self._options
        unknown = [
            found
            for field in ("update_columns", "insert_columns_to_ignore")
            for found in missing_columns(options, field, getattr(options, field), frame.schema, "column")
        ]
        if unknown:
            raise ProjectError(unknown)
        inserted = self._inserted(step.engine, frame)
        if all(map(inserted.schema.find, self._key)):  # Otherwise that is the mistake to report.
            both = Schema((*inserted.schema, *without(frame.schema, inserted.schema.names)))
            self._effects(step.engine, frame, step.engine.empty(self._with_stored_columns(both)), both)
        return inserted

    def table_schema(self, step: Step, contents: Contents, schema: Schema) -> Schema:
        """A column that inserts leave out stays in a table that has it."""
        stored = contents.columns()
        kept = (
            stored.find(name) for name in self._options.insert_columns_to_ignore if stored and not schema.find(name)
        )
        given = Schema((*schema, *filter(None, kept)))
        written = contents.accept(given, replacing=False)
        refuse_missing_columns(contents, given, written)
        return written

    def delete_condition(self, frame: Frame) -> trees.Node | None:
        """The option deleteCondition, unless it needs the stored row to decide."""
        if not self._options.delete_condition:
            return None
        condition = terms.expression(self._options.text_of("delete_condition"))
        return None if _stored_names(condition) else condition

    def write(self, step: Step, contents: Contents, frame: Frame, quarantined: Mapping[str, Frame]) -> WriteResult:
        engine = step.engine
        key = self._key
        frame = engine.materialize(frame)
        incoming = self._inserted(engine, frame)
        schema = self.table_schema(step, contents, incoming.schema)
        new = conform(engine, frame, Schema(tuple(schema.find(field.name) or field for field in frame.schema)))
        new = one_per_key(engine, new, key, self._origin)
        metrics = {"read": engine.count(frame)}
        if self._is_plain and not contents.exists:
            staged = contents.stage(Change(conform(engine, new, schema)))
            return WriteResult(staged, {**metrics, "inserted": engine.count(new), "updated": 0}, frame)
        existing = engine.materialize(stored_for(contents, schema, new))
        self._refuse(
            engine, terms.repeated_keys(engine, existing, key), "has several rows of a key", "correct its primaryKey"
        )
        effects = engine.materialize(self._effects(engine, new, existing, schema))
        counting = trees.select(effects, trees.column(_EFFECT), trees.count_all()).group_by(trees.column(_EFFECT))
        counts = dict(engine.rows(engine.derive(counting, effects)))
        if "excluded" in counts:
            hint = "to leave some stored rows as they are, use updateCondition"
            excluded = only(engine, effects, key, _is("excluded"))
            self._refuse(
                engine, excluded, "would get a second row of a key that additionalMergePredicate excludes", hint
            )
        rows = only(engine, effects, schema.names, trees.not_(_is("deleted")))
        keys = Keys(only(engine, effects, key, trees.not_(_is("inserted"))))
        staged = contents.stage(Change(rows, keys if counts.keys() - {"inserted"} else "nothing"))
        metrics |= {"inserted": 0, "updated": 0, **counts}
        return WriteResult(staged, metrics, incoming, rows)

    def _refuse(self, engine: Engine, keys: Frame, what: str, hint: str) -> None:
        if shown := describe_keys(engine, keys):
            raise DataError(f"'{self._store.id}' {what}: {shown}", self._origin, hint)

    def _inserted(self, engine: Engine, frame: Frame) -> Frame:
        options = self._options
        values = {name: self._override(name) for name in options.insert_values_override}
        kept = without(frame.schema, _except(options.insert_columns_to_ignore, values))
        columns = [trees.named(value, name) for name, value in values.items()]
        given = engine.derive(trees.select(frame, *columns, alias="new"), frame).schema if columns else ()
        for name, type_ in given:
            origin = options.origin_of("insert_values_override", name)
            field = frame.schema.find(name)
            if name.lower() in map(str.lower, self._key):
                raise ProjectError(f"'{name}' is part of the primary key", origin, "compute it in a transformer")
            if field and wider(field.type, type_, stored=True) != field.type:
                raise ProjectError(f"this is {type_}, but '{name}' is {field.type}", origin, f"cast it to {field.type}")
        added = (trees.named(self._override(name), name) for name in values if not frame.schema.find(name))
        return engine.derive(trees.select(frame, *map(trees.column, kept.names), *added, alias="new"), frame)

    def _override(self, name: str) -> trees.Node:
        return terms.expression(self._options.text_of("insert_values_override", name))

    def _with_stored_columns(self, schema: Schema) -> Schema:
        """A table that evolves may have columns that the rows no longer bring."""
        if not getattr(self._store, "allow_schema_evolution", False):
            return schema
        names = {name.lower() for field in _CONDITIONS for name in _stored_names(self._condition(field, False))}
        return Schema((*schema, *(Field(name, UNKNOWN) for name in sorted(names) if not schema.find(name))))

    def _condition(self, field: str, default: bool) -> trees.Node:
        if getattr(self._options, field) is None:
            return trees.literal(default)
        return trees.is_true(terms.expression(self._options.text_of(field)))

    def _decision(self, new: Frame) -> trees.Node:
        inserts = self._condition("insert_condition", True)
        if (
            deletes := self.delete_condition(new)
        ) is not None:  # Or each rerun would bring back what the last one deleted.
            inserts = trees.all_of([inserts, trees.not_(trees.is_true(deletes))])
        cases = {
            "excluded": trees.not_(self._condition("additional_merge_predicate", True)),
            "deleted": self._condition("delete_condition", False),
            "updated": self._condition("update_condition", True),
            "replaced": self._condition("update_existing_condition", False),
        }
        matched = exp.Case(ifs=[exp.If(this=condition, true=trees.literal(name)) for name, condition in cases.items()])
        return trees.when(trees.column(_PRESENT, "existing"), matched, trees.when(inserts, trees.literal("inserted")))

    def _effects(self, engine: Engine, new: Frame, existing: Frame, schema: Schema) -> Frame:
        """The rows that change, as they will be, each with what happens to it."""
        options = self._options
        existing = extended(engine, existing, {_PRESENT: exp.true()})
        is_new = trees.is_null(trees.column(_PRESENT, "existing"))
        columns = [
            trees.named(self._decision(new), _EFFECT),
            *(trees.named(trees.column(name, "new"), f"new.{name}") for name in new.schema.names),
            *(trees.named(trees.column(name, "existing"), f"existing.{name}") for name in schema.names),
        ]
        for name in options.insert_values_override:
            value = self._override(name)
            for column in list(value.find_all(exp.Column)):
                if not column.table and new.schema.find(column.name):
                    column.set("table", exp.to_identifier("new"))
            columns.append(trees.named(trees.when(is_new.copy(), value), f"insert.{name}"))
        query = trees.select(new, *columns, alias="new")
        pairs = engine.derive(
            trees.join(query, "LEFT OUTER", existing, "existing", trees.same_key(self._key, "new", "existing")),
            new,
            existing,
        )
        results = extended(
            engine, pairs, {name: self._result(pairs.schema, Field(name, type_)) for name, type_ in schema}
        )
        changed = (
            trees.not_(
                trees.same(*(trees.comparable(trees.column(side), type_) for side in (name, f"existing.{name}")))
            )
            for name, type_ in without(schema, self._key)
        )
        updates = trees.all_of([_is("updated", "replaced"), trees.any_of(changed)])
        effect = trees.when(_is("replaced"), trees.literal("updated"), trees.column(_EFFECT))
        where = trees.any_of([_is("inserted", "deleted", "excluded"), updates])
        return engine.select(results, *map(trees.column, schema.names), trees.named(effect, _EFFECT), where=where)

    def _result(self, pairs: Schema, field: Field) -> trees.Node:
        name = field.name
        options = self._options
        kept = trees.column(f"existing.{name}")  # Null for an insert.
        setting = ["replaced"]
        if not options.update_columns or not _except([name], options.update_columns):
            setting.append("updated")
        if _except([name], options.insert_columns_to_ignore):
            setting.append("inserted")
        value = trees.when(_is(*setting), trees.column(f"new.{name}"), kept) if pairs.find(f"new.{name}") else kept
        if pairs.find(f"insert.{name}"):
            return trees.when(_is("inserted"), trees.cast(trees.column(f"insert.{name}"), field.type), value)
        return value


def _except(names: Iterable[str], others: Iterable[str]) -> list[str]:
    folded = {name.lower() for name in others}
    return [name for name in names if name.lower() not in folded]


def _is(*effects: str) -> trees.Node:
    return exp.In(this=trees.column(_EFFECT), expressions=[*map(trees.literal, effects)])


def _stored_names(condition: trees.Node) -> list[str]:
    """The columns of `existing` that a condition reads."""
    paths = ([part.name for part in column.parts] for column in condition.find_all(exp.Column))
    return [path[1] for path in paths if len(path) > 1 and path[0].lower() == "existing"]
