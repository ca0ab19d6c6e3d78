"""Tells when a word that sqlglot reserves is a name. Spark reserves almost none."""

from __future__ import annotations

from sqlglot.tokenizer_core import Token, TokenType

_T = TokenType
_OF_OTHER_DIALECTS = """ALTER ASOF CONNECT_BY_ROOT CREATE DESCRIBE GLOB GRANT INSERT INTO ISNULL LOCK NOTNULL OVERLAPS
PARTITIONED_BY RETURNING REVOKE ROLLBACK SERDEPROPERTIES STRAIGHT_JOIN UNCACHE XOR"""
_OF_SPARK = """ALL AND ANY BETWEEN CASE COLLATE CROSS CUBE DISTINCT DROP ELSE EXCEPT FETCH FOR FROM FULL HAVING IF
ILIKE IN INNER INTERSECT JOIN LATERAL LEFT LIKE LIMIT MINUS NOT OFFSET ON OR OUTER QUALIFY REGEXP RIGHT RLIKE ROLLUP
SELECT TABLESAMPLE THEN UNION USING VALUES WHEN WHERE WINDOW WITH"""
_NEVER_SYNTAX = frozenset(_OF_OTHER_DIALECTS.split())
RESERVED = _NEVER_SYNTAX | frozenset(_OF_SPARK.split())

_COMPARISONS = {_T.EQ, _T.NEQ, _T.LT, _T.LTE, _T.GT, _T.GTE, _T.NULLSAFE_EQ}
_SIGNS = {_T.PLUS, _T.DASH, _T.STAR}
_BEFORE_OPERAND = {
    _T.SELECT,
    _T.COMMA,
    _T.L_PAREN,
    _T.WHERE,
    _T.AND,
    _T.OR,
    _T.WHEN,
    _T.THEN,
    _T.ELSE,
    _T.ON,
    _T.HAVING,
}
_BEFORE_OPERAND |= {_T.GROUP_BY, _T.ORDER_BY, _T.PARTITION_BY, _T.PLUS, _T.DASH, _T.SLASH, _T.DPIPE, *_COMPARISONS}
_AFTER_OPERAND = {None, _T.COMMA, _T.FROM, _T.R_PAREN, _T.ALIAS, _T.IS, _T.ASC, _T.DESC, _T.SLASH, _T.DPIPE, _T.DCOLON}
_AFTER_OPERAND |= {_T.GROUP_BY, _T.ORDER_BY, _T.HAVING, _T.L_BRACKET, *_COMPARISONS}
_TAKE_AN_OPERAND = {"CASE", "NOT", "SELECT", "DISTINCT", "ALL", "VALUES"}


def is_name(before: Token | None, token: Token, after: Token | None) -> bool:
    """For a word of `RESERVED`: whether it stands where its keyword cannot."""
    word = token.text.upper()
    previous = before.token_type if before else None
    following = after.token_type if after else None
    if previous is None or following is _T.L_PAREN:
        return False
    if word in _NEVER_SYNTAX or previous in (_T.DOT, _T.ALIAS):
        return True
    if after and following is _T.DOT and after.start == token.end + 1:
        return True
    if word == "ALL" and previous in (_T.GROUP_BY, _T.ORDER_BY):
        return False
    if previous in _BEFORE_OPERAND:
        return following in _AFTER_OPERAND or (following in _SIGNS and word not in _TAKE_AN_OPERAND)
    return following in (_T.COMMA, _T.FROM) and word not in ("DISTINCT", "SELECT", "ALL", "ROLLUP", "CUBE")
