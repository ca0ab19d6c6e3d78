"""Parses Spark SQL into a sqlglot tree in which every call is an `Anonymous` under its Spark name."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from millpond.diagnostics import ProjectError, Text
from millpond.sql.ddl import TypeReader
from millpond.sql.places import attach_text
from millpond.sql.spark.syntax.clauses import LEVELS_MARK, WRAPPER_CALL
from millpond.sql.spark.syntax.pipes import PIPED_ALIAS, POSITION_MARK, SET_CALL
from millpond.sql.spark.syntax.tokens import (
    BARE_MARK,
    CAST_MARK,
    DIALECT,
    INTERVAL_CALL,
    PATH_MARK,
    TOO_DEEP,
    TYPED_LITERAL_CALL,
    UNSIGNED_MARK,
    tokenize,
)
from millpond.sql.types import DataType, spark_ddl

_QUERY_STARTS = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN, TokenType.FROM)
_CLOSED = re.compile(
    r"""(?:--[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?!/\*)[^'"`])*+""", re.DOTALL
)
_PRECEDENCE: dict[type[exp.Expr], int] = {
    **dict.fromkeys((exp.Add, exp.Sub, exp.DPipe), 5),
    **dict.fromkeys((exp.BitwiseLeftShift, exp.BitwiseRightShift), 4),
    exp.BitwiseAnd: 3,
    exp.BitwiseXor: 2,
    exp.BitwiseOr: 1,
}


@lru_cache(maxsize=2048)
def parse_query(sql: Text | str) -> exp.Expr:
    """The tree is not to be changed: a run gets the one that its check has parsed."""
    text = sql if isinstance(sql, Text) else Text(sql)
    tokens = _tokens(text)
    if tokens[0].token_type not in _QUERY_STARTS:
        hint = "a query starts with SELECT, WITH or VALUES"
        raise ProjectError(f"expected a query, found '{tokens[0].text.strip()}'", text.locate(tokens[0].start), hint)
    tree = _parse(text, tokens)
    tree.meta["written"] = True
    return tree


def parse_expression(sql: Text | str) -> exp.Expression:
    """One expression, perhaps with an alias. In whatever tree it is put, its mistakes are reported at its own place."""
    text = sql if isinstance(sql, Text) else Text(sql)
    tokens = _tokens(text)
    select = _parse(text, [Token(TokenType.SELECT, "SELECT", 1, 1, 0, 0), *tokens])
    clauses = [key for key, value in select.args.items() if value]
    if not isinstance(select, exp.Select) or clauses != ["expressions"] or len(select.expressions) != 1:
        raise ProjectError("expected one expression", text.locate(tokens[0].start))
    expression: exp.Expression = select.expressions[0].pop()
    attach_text(expression, text)
    return expression


def type_node(type_: DataType) -> exp.DataType:
    """The target of an `exp.Cast`."""
    return _type_node(spark_ddl(type_))


def type_of_node(node: exp.Expr) -> DataType:
    ddl = node.args["kind"] if node.this is exp.DType.USERDEFINED else node.sql(DIALECT)
    return TypeReader(Text(str(ddl)), spark_only=True).type()


def _type_node(ddl: str) -> exp.DataType:
    return exp.DataType(this=exp.DType.USERDEFINED, kind=ddl)


def _tokens(text: Text) -> list[Token]:
    try:
        tokens = tokenize(text)
    except TokenError as error:
        closed = _CLOSED.match(text.value)
        if closed and closed.end() < len(text.value):
            raise ProjectError("syntax error: this quote or comment never ends", text.locate(closed.end())) from None
        raise ProjectError(f"syntax error: {error.__cause__ or error}", text.locate(0)) from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise ProjectError("the SQL is empty", text.locate(0))
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            raise ProjectError("only one query is allowed here, and more follows this ';'", text.locate(token.start))
    return tokens


def _parse(text: Text, tokens: list[Token]) -> exp.Expr:
    try:
        tree = DIALECT.parser().parse(tokens, text.value)[0]
    except ParseError as error:
        raise _syntax_error(error, text, tokens) from None
    except RecursionError:
        raise ProjectError(TOO_DEEP, text.locate(0)) from None
    assert tree
    for node in reversed(list(tree.dfs())):
        if tidy := _TIDY.get(type(node)):
            tidy(node)
    attach_text(tree, text)
    return tree


def _syntax_error(error: ParseError, text: Text, tokens: list[Token]) -> ProjectError:
    detail = error.errors[0] if error.errors else {}
    place = detail.get("line"), detail.get("col")
    token = next((token for token in tokens if (token.line, token.col) == place), tokens[-1])
    if re.search(r"(?is)\btransform\s*\(.*\busing\s*['\"]", text.value):
        hint = "use a Python transformer, which can run the script on either engine"
        return ProjectError("TRANSFORM ... USING a script is not supported", text.locate(token.start), hint)
    description = str(detail.get("description"))
    wanted = re.fullmatch(r"Expect(?:ing|ed) ([\w ()\]]+?)(?: but got .*)?", description, re.DOTALL)
    found = text.value[token.start : token.end + 1][:40]
    message = f"syntax error at '{found}'" + (f": expected {wanted[1]}" if wanted else "")
    return ProjectError(message, text.locate(token.start))


def _tidy_call(node: exp.Anonymous) -> None:
    if not isinstance(node.this, str):
        return
    name = node.this.rstrip()
    arguments = node.expressions
    node.args["this"] = name
    result: exp.Expr
    if len(arguments) == 1 and arguments[0].is_string and arguments[0].this == BARE_MARK:
        node.meta["bare"] = True
        node.set("expressions", [])
        return
    if name in (WRAPPER_CALL, SET_CALL) and len(arguments) == 1:
        if name == SET_CALL and (star := node.find_ancestor(exp.Star)):
            star.meta["piped"] = True
        node.replace(arguments[0])
        return
    if name == INTERVAL_CALL:
        result = exp.Interval(this=exp.Var(this=arguments[0].this))
    elif name == TYPED_LITERAL_CALL:
        result = exp.Cast(this=arguments[0], to=_type_node(arguments[1].this))
        result.meta["literal"] = True
    elif name.lower() in ("cast", "try_cast") and len(arguments) == 2 and arguments[1].is_string:
        kind = exp.Cast if name.lower() == "cast" else exp.TryCast
        result = kind(this=arguments[0], to=_type_node(arguments[1].this))
    else:
        return
    result.meta.update(node.meta)
    node.replace(result)


def _tidy_plus(node: exp.Neg) -> None:
    operand = node.this
    for kind in (exp.BitwiseNot, exp.BitwiseNot, exp.Neg):
        if type(operand) is not kind:
            return
        operand = operand.this
    node.replace(exp.Anonymous(this="positive", expressions=[operand]))


def _tidy_name(node: exp.Identifier) -> None:
    if not node.args.get("quoted"):
        node.args["this"] = node.this.rstrip()


def _tidy_bracket(node: exp.Bracket) -> None:
    index = node.expressions[0] if node.expressions else None
    if index and index.is_string and index.this.startswith(CAST_MARK):
        node.replace(exp.Cast(this=node.this, to=_type_node(index.this.removeprefix(CAST_MARK))))
    elif index and index.is_string and index.this.startswith(PATH_MARK):
        path = index.this.removeprefix(PATH_MARK)
        call = exp.Anonymous(this="variant_get", expressions=[node.this, exp.Literal.string(path)])
        call.meta["path"] = path
        node.replace(call)


def _tidy_column(node: exp.Column) -> None:
    if node.name.startswith(POSITION_MARK):
        node.meta["position"] = int(node.name.removeprefix(POSITION_MARK))


def _tidy_subquery(node: exp.Subquery) -> None:
    if node.alias == PIPED_ALIAS:
        node.set("alias", None)
        node.this.meta["piped"] = True


def _tidy_cte(node: exp.CTE) -> None:
    name, _, levels = node.alias.partition(LEVELS_MARK)
    if levels:
        node.args["alias"].this.set("this", name)
        node.meta["levels"] = int(levels)


def _tidy_parentheses(node: exp.Paren) -> None:
    """They make no difference to a position in GROUP BY or ORDER BY, or to a star."""
    is_key = isinstance(node.parent, exp.Group | exp.GroupingSets | exp.Rollup | exp.Cube | exp.Ordered)
    if (is_key and node.this.is_int) or isinstance(node.this, exp.Star):
        node.replace(node.this)


def _tidy_values(node: exp.Values) -> None:
    """In `VALUES 1, 2 AS t(a)`, sqlglot takes `t` for the name of the last value."""
    last = node.expressions[-1].expressions
    alias = node.args.get("alias")
    if alias and not alias.this and len(last) == 1 and isinstance(last[0], exp.Alias):
        alias.set("this", last[0].args["alias"])
        last[0].replace(last[0].this)


def _tidy_join(node: exp.Join) -> None:
    node.meta["without_on"] = isinstance(node.args.get("on"), exp.Boolean) and node.args["on"].this


def _tidy_precedence(node: exp.Binary) -> None:
    """sqlglot gives `||` and all bitwise operators one precedence, below `+`. Spark does not."""
    if type(node.parent) in _PRECEDENCE:
        return
    operands: list[exp.Expr] = []
    operators: list[type[exp.Expr]] = []
    pending: list[exp.Expr | type[exp.Expr]] = [node]

    def reduce(down_to: int) -> None:
        while operators and _PRECEDENCE[operators[-1]] >= down_to:
            right = operands.pop()
            operands.append(_operation(operators.pop(), operands.pop(), right))

    while pending:
        item = pending.pop()
        if isinstance(item, type):
            reduce(_PRECEDENCE[item])
            operators.append(item)
        elif type(item) in _PRECEDENCE:
            pending += [item.expression, type(item), item.this]
        else:
            operands.append(item)
    reduce(0)
    node.replace(operands[0])


def _operation(kind: type[exp.Expr], left: exp.Expr, right: exp.Expr) -> exp.Expr:
    if isinstance(left, exp.Column) and left.name == UNSIGNED_MARK:
        right.meta[UNSIGNED_MARK] = True
        return right
    if kind is exp.BitwiseRightShift and any(part.meta.pop(UNSIGNED_MARK, False) for part in right.dfs()):
        return exp.Anonymous(this="shiftrightunsigned", expressions=[left, right])
    return kind(this=left, expression=right)


_TIDY: dict[type[exp.Expr], Callable[[Any], None]] = {
    exp.Anonymous: _tidy_call,
    exp.Neg: _tidy_plus,
    exp.Identifier: _tidy_name,
    exp.Bracket: _tidy_bracket,
    exp.Column: _tidy_column,
    exp.Subquery: _tidy_subquery,
    exp.CTE: _tidy_cte,
    exp.Paren: _tidy_parentheses,
    exp.Values: _tidy_values,
    exp.Join: _tidy_join,
    **{kind: _tidy_precedence for kind in _PRECEDENCE if kind not in (exp.Add, exp.Sub)},
}
