"""Parses expressions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from millpond.sql.flink import types as f
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.syntax.data_types import data_type, interval, time_unit
from millpond.sql.flink.syntax.tokens import Cursor, Place

_COMPARISONS = ("=", "<>", "!=", "<", "<=", ">", ">=")
_WITHOUT_PARENTHESES = ("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP")
_TYPED_LITERALS = {"DATE": f.DATE, "TIME": f.Type("TIME"), "TIMESTAMP": f.TIMESTAMP}
_SEPARATORS = {
    "substring": ("FROM", "FOR"),
    "overlay": ("PLACING", "FROM", "FOR"),
    "position": ("IN", "FROM"),
    "extract": ("FROM",),
    "json_object": ("VALUE", ":"),
    "json_objectagg": ("VALUE", ":"),
}
"""Words that stand between a function's arguments, as commas do."""
_START_WITH_A_UNIT = ("extract", "timestampadd", "timestampdiff")
_NULLS_ARE_ABSENT = {"json_object": False, "json_objectagg": False, "json_array": True, "json_arrayagg": True}


class ExpressionParser(Cursor, ABC):
    """Parses Flink's expressions. A subclass parses the queries inside them."""

    @abstractmethod
    def query(self) -> n.QueryNode: ...

    @abstractmethod
    def sees_query(self, ahead: int = 0) -> bool: ...

    def expression(self) -> n.Expression:
        return self._connected("OR", lambda: self._connected("AND", self._negation))

    def _connected(self, word: str, operand: Callable[[], n.Expression]) -> n.Expression:
        operands = [operand()]
        while self.accept(word):
            operands.append(operand())
        return n.FunctionCall(operands[0].at, word.lower(), operands) if len(operands) > 1 else operands[0]

    def _negation(self) -> n.Expression:
        at = self.at
        if self.accept("NOT"):
            return n.FunctionCall(at, "not", [self._negation()])
        value = self._sum()
        while (tested := self._predicate(value)) is not None:
            value = tested
        return value

    def _predicate(self, value: n.Expression) -> n.Expression | None:
        at = self.at
        if operator := self.one_of(*_COMPARISONS):
            return n.FunctionCall(at, operator.replace("!=", "<>"), [value, self._sum()])
        is_test = self.accept("IS")
        negated = (is_test or self.peek(1).key in ("BETWEEN", "IN", "LIKE", "ILIKE", "SIMILAR")) and self.accept("NOT")
        test = self._is(value, at) if is_test else self._membership(value, at)
        return n.FunctionCall(at, "not", [test]) if negated and test else test

    def _is(self, value: n.Expression, at: Place) -> n.Expression:
        if self.accept("DISTINCT", "FROM"):
            return n.FunctionCall(at, "is distinct from", [value, self._sum()])
        if not (word := self.one_of("NULL", "UNKNOWN", "TRUE", "FALSE", "JSON")):
            raise self.unexpected("NULL, TRUE, FALSE, JSON or DISTINCT FROM")
        if word == "JSON":
            word += f" {self.one_of('VALUE', 'SCALAR', 'ARRAY', 'OBJECT') or 'VALUE'}"
        return n.FunctionCall(at, f"is {word.lower()}", [value])

    def _membership(self, value: n.Expression, at: Place) -> n.Expression | None:
        if self.accept("BETWEEN"):
            name = "between symmetric" if self.one_of("SYMMETRIC", "ASYMMETRIC") == "SYMMETRIC" else "between"
            low = self._sum()
            self.expect("AND")
            return n.FunctionCall(at, name, [value, low, self._sum()])
        if self.accept("IN"):
            if not self.sees_query(1):
                return n.FunctionCall(at, "in", [value, *self.enclosed(self.expression)])
            operands = value.arguments if isinstance(value, n.FunctionCall) and value.name == "row" else [value]
            return n.Subquery(at, self._nested_query(), "in", operands)
        if word := "similar to" if self.accept("SIMILAR", "TO") else self.one_of("LIKE", "ILIKE"):
            pattern = self._sum()
            return n.FunctionCall(at, word.lower(), [value, pattern, *([self._sum()] if self.accept("ESCAPE") else [])])
        return None

    def _sum(self) -> n.Expression:
        return self._chain(("+", "-"), lambda: self._chain(("*", "/", "%", "||"), self._signed))

    def _chain(self, operators: tuple[str, ...], operand: Callable[[], n.Expression]) -> n.Expression:
        value = operand()
        while self.peek().key in operators:
            token = self.take()
            value = n.FunctionCall(token.at, token.key, [value, operand()])
        return value

    def _signed(self) -> n.Expression:
        at = self.at
        if sign := self.one_of("-", "+"):
            value = self._signed()
            if sign == "-" and isinstance(value, n.Constant) and value.kind == "number" and value.text[0] != "-":
                return n.Constant(at, "number", f"-{value.text}")
            return n.FunctionCall(at, "negative", [value]) if sign == "-" else value
        value = self._primary()
        while True:
            at = self.at
            if self.sees("["):
                value = n.FunctionCall(at, "[]", [value, *self.enclosed(self.expression, "[", "]")])
            elif self.accept("."):
                value = n.FunctionCall(at, ".", [value, n.Constant(self.at, "string", self.name())])
            elif self.postgres and self.accept("::"):
                value = n.Cast(at, value, data_type(self))
            else:
                return value

    def _primary(self) -> n.Expression:
        token = self.peek()
        following = self.peek(1)
        at = token.at
        key = token.key
        if token.kind in ("string", "number", "bytes") or key in ("TRUE", "FALSE", "NULL"):
            return n.Constant(at, key or token.kind, self.take().value)
        if self.one_of(":", "@"):
            return n.ParameterReference(at, self.take().value if following.kind == "word" else self.name())
        if key == "(":
            if self.sees_query(1) and following.key != "(":
                return n.Subquery(at, self._nested_query())
            items = self.enclosed(self.expression)
            return items[0] if len(items) == 1 else n.FunctionCall(at, "row", items)
        if key == "CASE":
            return self._case()
        if (special := self._keyword_form()) is not None:
            return special
        if following.key == "(" and (self.sees_name() or key in ("LEFT", "RIGHT")):
            return self._call()
        if key in _WITHOUT_PARENTHESES:
            return n.FunctionCall(at, self.take().text.lower(), [])
        if not self.sees_name():
            raise self.unexpected("a value")
        parts = self.dotted_name()
        return n.Star(at, parts) if self.accept(".", "*") else n.Name(at, parts)

    def _keyword_form(self) -> n.Expression | None:
        at = self.at
        key = self.peek().key
        following = self.peek(1)
        if key == "INTERVAL" and (following.kind in ("string", "number") or following.key == "-"):
            self.take()
            sign = self.one_of("-") or ""
            return interval(self, at, sign + self.take().value)
        if key in _TYPED_LITERALS and following.kind == "string":
            self.take()
            type_ = _TYPED_LITERALS[key]
            text = self.string()
            if key == "TIMESTAMP":
                type_ = f.Type(key, precision=len(text.partition(".")[2]))
            return n.Cast(at, n.Constant(at, "string", text), type_)
        if key in ("ARRAY", "MAP") and following.key == "[":
            return n.FunctionCall(at, self.take().text.lower(), self.enclosed(self.expression, "[", "]"))
        if following.key == "(" and self.accept("EXISTS"):
            return n.Subquery(at, self._nested_query(), "exists")
        if following.key == "(" and self.one_of("CAST", "TRY_CAST"):
            self.take()
            value = self.expression()
            self.expect("AS")
            cast = n.Cast(at, value, data_type(self), key == "TRY_CAST")
            self.expect(")")
            return cast
        return None

    def _nested_query(self) -> n.QueryNode:
        self.expect("(")
        query = self.query()
        self.expect(")")
        return query

    def _case(self) -> n.Expression:
        at = self.take().at
        subject = None if self.sees("WHEN") else self.expression()
        arguments: list[n.Expression] = []
        while not arguments or self.sees("WHEN"):
            self.expect("WHEN")
            arguments.append(
                n.FunctionCall(self.at, "in", [subject, *self.listed(self.expression)])
                if subject
                else self.expression()
            )
            self.expect("THEN")
            arguments.append(self.expression())
        arguments.append(self.expression() if self.accept("ELSE") else n.Constant(at, "NULL"))
        self.expect("END")
        return n.FunctionCall(at, "case", arguments)

    def _call(self) -> n.Expression:
        call = n.FunctionCall(self.at, self.take().value.lower(), [])
        self.expect("(")
        call.distinct = self.one_of("DISTINCT", "ALL") == "DISTINCT"
        if not self.accept("*") and not self.sees(")"):
            call.arguments = self._trimmed(call) if call.name == "trim" else self._arguments(call.name)
        self._options(call)
        self.expect(")")
        call.ignore_nulls |= self._ignores_nulls()
        if self.accept("FILTER", "(", "WHERE"):
            call.filter = self.expression()
            self.expect(")")
        if self.accept("OVER"):
            call.over = self.window() if self.sees("(") else self.name()
        if call.name == "json_value" and len(call.arguments) > 2 and isinstance(typed := call.arguments[2], n.Cast):
            call.arguments = call.arguments[:2]
            return n.Cast(call.at, call, typed.type, trying=True)
        return call

    def _arguments(self, name: str) -> list[n.Expression]:
        arguments: list[n.Expression] = []
        while not arguments or self.one_of(",", *_SEPARATORS.get(name, ())):
            if name.startswith("json_object") and self.peek(1).key not in ("VALUE", ":", ",", ")"):
                self.accept("KEY")
            if name in _START_WITH_A_UNIT and not arguments:
                arguments.append(n.Constant(self.at, "string", time_unit(self)))
            else:
                arguments.append(self._sum() if name == "position" else self.expression())
        if name in ("floor", "ceil", "ceiling") and self.accept("TO"):
            arguments.append(n.Constant(self.at, "string", time_unit(self)))
        return arguments

    def _trimmed(self, call: n.FunctionCall) -> list[n.Expression]:
        side = self.one_of("BOTH", "LEADING", "TRAILING") or "BOTH"
        call.name = {"BOTH": "btrim", "LEADING": "ltrim", "TRAILING": "rtrim"}[side]
        first = [] if self.sees("FROM") else [self.expression()]
        return [self.expression(), *first] if self.accept("FROM") else first

    def _options(self, call: n.FunctionCall) -> None:
        call.ignore_nulls = self._ignores_nulls() or _NULLS_ARE_ABSENT.get(call.name, False)
        if call.name in _NULLS_ARE_ABSENT and (word := self.one_of("NULL", "ABSENT")):
            self.expect("ON", "NULL")
            call.ignore_nulls = word == "ABSENT"
        if call.name == "json_value" and self.accept("RETURNING"):
            call.arguments = [*call.arguments, n.Cast(self.at, call, data_type(self))]
        if call.name.startswith("json_") and self.peek().kind == "word":
            raise self.at.error(f"this clause of {call.name.upper()} is not supported", "use COALESCE for a default")

    def _ignores_nulls(self) -> bool:
        return not self.accept("RESPECT", "NULLS") and self.accept("IGNORE", "NULLS")

    def order(self) -> n.Order:
        value = self.expression()
        descending = self.one_of("ASC", "DESC") == "DESC"
        nulls_first = descending if self.postgres else not descending
        if self.accept("NULLS", "FIRST") or self.accept("NULLS", "LAST"):
            nulls_first = self.peek(-1).key == "FIRST"
        return n.Order(value, descending, nulls_first)

    def window(self) -> n.WindowSpec:
        self.expect("(")
        partition = self.listed(self.expression) if self.accept("PARTITION", "BY") else []
        window = n.WindowSpec(partition, self.listed(self.order) if self.accept("ORDER", "BY") else [])
        if unit := self.one_of("ROWS", "RANGE"):
            between = self.accept("BETWEEN")
            start = self._bound()
            window.unit = unit
            window.bounds = [start, self._bound() if between and self.accept("AND") else ("CURRENT ROW", None)]
        self.expect(")")
        return window

    def _bound(self) -> tuple[n.Expression | str, str | None]:
        if self.accept("CURRENT", "ROW"):
            return "CURRENT ROW", None
        distance = self.one_of("UNBOUNDED") or self._sum()
        if not (side := self.one_of("PRECEDING", "FOLLOWING")):
            raise self.unexpected("PRECEDING or FOLLOWING")
        return distance, side
