"""Tokens nested by their parentheses, for the rewrites that move whole clauses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from sqlglot.tokenizer_core import Token, TokenType

Item = Token | list["Item"]
"""A token, or a list that starts and ends with its parentheses."""


def rewrite_groups(tokens: Sequence[Token], rewrite: Callable[[list[Item]], list[Item]]) -> list[Token]:
    """Rewrites what stands between each pair of parentheses, from the inside out, and then the whole."""
    open_groups: list[list[Item]] = [[]]
    for token in tokens:
        if token.token_type is TokenType.L_PAREN:
            open_groups.append([token])
        elif token.token_type is TokenType.R_PAREN and len(open_groups) > 1:
            opening, *inside = open_groups.pop()
            open_groups[-1].append([opening, *rewrite(inside), token])
        else:
            open_groups[-1].append(token)
    if len(open_groups) > 1:  # The parser says where a parenthesis is missing.
        return list(tokens)
    return list(_flattened(rewrite(open_groups[0])))


def _flattened(items: list[Item]) -> Iterator[Token]:
    pending = items[::-1]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item[::-1]
        else:
            yield item


def first_token(item: Item) -> Token:
    return first_token(item[0]) if isinstance(item, list) else item


def kind_of(item: Item) -> TokenType:
    return first_token(item).token_type


def word_of(item: Item) -> str:
    """A keyword or a plain name in upper case. Empty for what is quoted or in parentheses."""
    if isinstance(item, list) or item.token_type in (TokenType.STRING, TokenType.IDENTIFIER):
        return ""
    return item.text.strip().upper()


def position_of(items: Sequence[Item], *kinds: TokenType) -> int:
    """Of the first token of one of these kinds, or else the end."""
    return next((index for index, item in enumerate(items) if kind_of(item) in kinds), len(items))


def split(items: Sequence[Item], separator: TokenType) -> list[list[Item]]:
    parts: list[list[Item]] = [[]]
    for item in items:
        if kind_of(item) is separator:
            parts.append([])
        else:
            parts[-1].append(item)
    return parts


def token_at(place: Item, kind: TokenType, text: str = "") -> Token:
    """A token that nobody wrote. A mistake in it is reported at `place`."""
    where = first_token(place)
    return Token(kind, text or kind.name, where.line, where.col, where.start, where.end)


def parenthesized(items: Sequence[Item]) -> list[Item]:
    return [token_at(items[0], TokenType.L_PAREN, "("), *items, token_at(items[0], TokenType.R_PAREN, ")")]


def with_commas(parts: Sequence[Sequence[Item]]) -> list[Item]:
    return [item for part in parts for item in (token_at(part[0], TokenType.COMMA, ","), *part)][1:]
