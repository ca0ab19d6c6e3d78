"""Parses queries."""

from __future__ import annotations

import re
from collections.abc import Callable

from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.syntax.expressions import ExpressionParser

_REFUSED = {
    "MATCH_RECOGNIZE": "find the pattern with LAG, LEAD and OVER",
    "TABLESAMPLE": "filter on RAND()",
}


class QueryParser(ExpressionParser):
    """Parses Flink's queries."""

    def sees_query(self, ahead: int = 0) -> bool:
        while self.peek(ahead).key == "(":
            ahead += 1
        return self.peek(ahead).key in ("SELECT", "WITH", "VALUES")

    def query(self) -> n.QueryNode:
        recursive = False
        ctes = []
        if self.accept("WITH"):
            recursive = self.accept("RECURSIVE")
            ctes = self.listed(self._cte)
        query = self._combined(("UNION", "EXCEPT"), lambda: self._combined(("INTERSECT",), self._term))
        is_sorted = self.peek().key in ("ORDER", "LIMIT", "OFFSET", "FETCH")
        if (ctes and query.ctes) or (is_sorted and (query.order or query.limit is not None or query.offset)):
            query = n.Select([(n.Star(query.at), None)], n.Derived(query, at=query.at), at=query.at)
        if ctes:
            query.ctes = ctes
            query.recursive = recursive
        if is_sorted:
            self._sorting(query)
        return query

    def _sorting(self, query: n.QueryNode) -> None:
        if self.accept("ORDER", "BY"):
            query.order = self.listed(self.order)
        if self.accept("LIMIT") and not self.accept("ALL"):
            query.limit = self.whole_number()
        if self.accept("OFFSET"):
            query.offset = self.whole_number()
            self.one_of("ROW", "ROWS")
        if self.accept("FETCH", "FIRST") or self.accept("FETCH", "NEXT"):
            query.limit = self.whole_number() if self.peek().kind == "number" else 1
            self.one_of("ROW", "ROWS")
            self.expect("ONLY")

    def _cte(self) -> n.Derived:
        at = self.at
        name = self.name()
        names = self.enclosed(self.name) if self.sees("(") else []
        self.expect("AS")
        return n.Derived(self._nested_query(), at=at, alias=name, names=names)

    def _combined(self, operators: tuple[str, ...], operand: Callable[[], n.QueryNode]) -> n.QueryNode:
        query = operand()
        chain = None
        while operator := self.one_of(*operators):
            distinct = self.one_of("ALL", "DISTINCT") != "ALL"
            if chain and (chain.operator, chain.distinct) == (operator, distinct):
                chain.queries = [*chain.queries, operand()]
            else:
                query = chain = n.Combination(operator, distinct, [query, operand()], at=query.at)
        return query

    def _term(self) -> n.QueryNode:
        at = self.at
        if self.sees("("):
            return self._nested_query()
        if self.accept("VALUES"):
            rows = self.listed(self.expression)
            return n.Values(
                [r.arguments if isinstance(r, n.FunctionCall) and r.name == "row" else [r] for r in rows], at=at
            )
        self.expect("SELECT")
        distinct = self.one_of("DISTINCT", "ALL") == "DISTINCT"
        select = n.Select(self.listed(self._item), distinct=distinct, at=at)
        select.source = self._sources() if self.accept("FROM") else None
        select.where = self.expression() if self.accept("WHERE") else None
        select.group = self.listed(self._group_key) if self.accept("GROUP", "BY") else None
        select.having = self.expression() if self.accept("HAVING") else None
        select.windows = self.listed(self._named_window) if self.accept("WINDOW") else ()
        select.qualify = self.expression() if self.accept("QUALIFY") else None
        return select

    def _item(self) -> tuple[n.Expression, str | None]:
        at = self.at
        return (n.Star(at), None) if self.accept("*") else (self.expression(), self._alias())

    def _alias(self) -> str | None:
        starts_another = self.peek(1).key == ":=" or self.peek().key in ("IMPORT", "EXPORT", "CREATE")
        return self.name() if self.accept("AS") or (self.sees_name() and not starts_another) else None

    def _group_key(self) -> n.Expression:
        at = self.at
        if self.accept("GROUPING", "SETS"):
            return n.FunctionCall(at, "grouping sets", self.enclosed(self._group_key))
        return self.expression()

    def _named_window(self) -> tuple[str, n.WindowSpec]:
        name = self.name()
        self.expect("AS")
        return name, self.window()

    def _sources(self) -> n.FromItem:
        source = self.source()
        while True:
            at = self.at
            natural = self.accept("NATURAL")
            if self.accept(",") or self.accept("CROSS", "JOIN"):
                source = n.Join(source, self.source(), at=at)
            elif (side := self.one_of("LEFT", "RIGHT", "FULL", "INNER")) or natural or self.sees("JOIN"):
                self.accept("OUTER")
                self.expect("JOIN")
                source = join = n.Join(source, self.source(), None if side == "INNER" else side, at=at)
                if natural or self.accept("USING"):
                    join.using = [] if natural else self.enclosed(self.name)
                elif self.sees("ON") or isinstance(join.right, n.TableReference):
                    self.expect("ON")
                    join.on = self.expression()
            else:
                return source

    def source(self) -> n.FromItem:
        source = self._bare_source()
        for comment in self.peek().comments:
            if re.match(r"(?i)/\*\+\s*OPTIONS", comment.text):
                raise comment.at.error("options in a query are not supported", "put them into CREATE TABLE")
        if hint := _REFUSED.get(self.peek().key):
            raise self.at.error(f"{self.peek().key} is not supported", hint)
        if alias := self._alias():
            source.alias = alias
            source.names = self.enclosed(self.name) if self.sees("(") else ()
        if isinstance(source, n.TableReference) and self.accept("FOR", "SYSTEM_TIME", "AS", "OF"):
            source.as_of = self.expression()
            source.alias = self._alias() or source.alias
        return source

    def _bare_source(self) -> n.FromItem:
        at = self.at
        lateral = self.accept("LATERAL")
        if self.sees("(") and self.sees_query(1):
            return n.Derived(self._nested_query(), lateral, at=at)
        if self.accept("TABLE", "(") or self.accept("("):
            inner = self._sources()
            self.expect(")")
            return inner
        if self.accept("UNNEST", "("):
            value = self.expression()
            self.expect(")")
            return n.Unnest(value, self.accept("WITH", "ORDINALITY"), at=at)
        parts = self.dotted_name()
        return (
            n.TableCall(parts, self.enclosed(self._argument), at=at)
            if self.sees("(")
            else n.TableReference(parts, at=at)
        )

    def _argument(self) -> tuple[str | None, n.Expression]:
        name = None
        if self.peek(1).key == "=>":
            name = self.take().value.lower()
            self.take()
        at = self.at
        if not (self.accept("TABLE") or (self.sees("(") and self.sees_query(1))):
            return name, self.expression()
        table = n.TableArgument(at, self._bare_source())
        if self.accept("PARTITION", "BY"):
            table.partition = self.enclosed(self.expression) if self.sees("(") else [self.expression()]
        return name, table
