"""Keeps credentials out of anything that is shown. They are known by where they stand, or by their key."""

import os
import re
from functools import cache

MASK = "***"

_WORDS = r"password|passwd|passphrase|pwd|secret|token|credentials?|authorization|cookie|jaas\.config"
_KEYS = r"(?:api|access|secret|private|account|subscription)[._-]?key|(?:store|key)[._-]?pass|key\.pem"
_PATHS = r"(?:^|jwt\.|transformers?\.)key|pubSecKeys\.buffer"  # A whole configuration path starts with a dot.
_URL_WITH_QUERY = re.compile(r"""(://[^\s?"']*)(\?[^\s"]*?)(?=[.,:)']*(?:[\s"]|$))""")
_QUERY_START = re.compile(r"""(?:\?|(?:^|")&)[\w.$%\[\]-]+=""")
_QUERY_VALUE = re.compile(r"""([?&][\w.$%\[\]-]+=)(?!\$\{|%\w+%(?:[&"]|$))[^&\s"]+""")
_WEB_LOGIN = re.compile(r"(https?://)[^/:@\s]+(?=@)")
_REQUEST_PARTS = r"(?:additional[_-]?headers|query[_-]?parameters)"
_REQUEST_PATH = re.compile(rf"(?:{_REQUEST_PARTS}|options\.header)\.", re.IGNORECASE)
_OPEN_REQUEST_BLOCK = re.compile(
    rf"""{_REQUEST_PARTS}"?[\s=:]*\{{(?:"[^"\n]*"|\$\{{[^}}]*\}}|[^{{}}"])*+"?\Z""", re.IGNORECASE
)
_BLOCK_CHARACTERS = 4000
_SECRET_KEY = re.compile(rf"(?:{_WORDS}|{_KEYS}|{_PATHS})$|account\.key\.", re.IGNORECASE)
_REFERENCE = re.compile(r"###(?!CLEAR#)[^#]+#.*###", re.DOTALL)
_IN_URL = re.compile(
    r"(://[^/:@\s]*:)[^\s/]*(?=@)"
    r"|(jdbc:oracle:\w+:[^/@\s]+/)[^@\s]+(?=@)"
    rf"|([?&;][\w.-]{{0,40}}?(?:{_WORDS}|{_KEYS}|\bkey|\bsig|signature)=)(?:\{{[^}}]*\}}|[^&;\s\"']+)",
    re.IGNORECASE,
)
_KEY = re.compile(r"""(?<![\w.-])([\w.-]+)["']?\s*[=:]\s*|CLEAR#""")
_VALUE = re.compile(r"""\"{3}.*|"(?:[^"\\]|\\.)*"?|'[^']*'?|[^,}"\n]+""")

_SHORTEST_SECRET = 4  # Masking every "a" or "12" would only garble messages.
_SHORTEST_UNKNOWN_SECRET = 8
_revealed: set[str] = set()
_variables: dict[str, str] = {}


def remember_secret(value: str) -> None:
    """Masks this value from now on, in case a server or a driver quotes it back."""
    if len(value) >= _SHORTEST_SECRET:
        _revealed.add(value)


def remember_variable(name: str, value: str) -> None:
    """Notes a value that the configuration has taken from the environment."""
    if names_secret(name) and not value.startswith("/"):  # PWD is a folder.
        remember_secret(value)
    elif len(value) >= _SHORTEST_SECRET:
        _variables[value] = name


def mask_variables(text: str) -> str:
    """Puts `${NAME}` for each value that the configuration has taken from the environment."""
    for value in sorted(_variables, key=len, reverse=True):
        if value in text:
            text = f"${{{_variables[value]}}}".join(re.split(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text))
    return text


def mask_environment(text: str) -> str:
    """Hides whatever users' code may have read from the environment, apart from paths and short values."""
    for value in sorted(os.environ.values(), key=len, reverse=True):
        if len(value) >= _SHORTEST_UNKNOWN_SECRET and not value.startswith("/"):
            text = text.replace(value, MASK)
    return text


def mask_urls(text: str) -> str:
    """Hides what `mask_credentials` does, and the login and every query value of a URL."""
    text = _WEB_LOGIN.sub(rf"\1{MASK}", mask_credentials(text))
    return _URL_WITH_QUERY.sub(lambda url: url[1] + _mask_query(url[2]), text)


def _mask_query(text: str) -> str:
    """Also for a piece of a URL, as substitutions cut one into several."""
    start = _QUERY_START.search(text)
    return text[: start.start()] + _QUERY_VALUE.sub(rf"\1{MASK}", text[start.start() :]) if start else text


def mask_credentials(text: str) -> str:
    """Hides what surely is secret: secrets in use, and passwords and tokens inside URLs and connection strings."""
    for secret in sorted(_revealed, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _IN_URL.sub(lambda match: (match[1] or match[2] or match[3]) + MASK, text)


def mask_value(key: str, value: str) -> str:
    """A configuration value as it may be shown. A reference to a secret stays as written."""
    if not value or _REFERENCE.fullmatch(value):
        return value
    if names_secret(key) or value.lstrip("#").startswith("CLEAR#"):
        return MASK
    return _mask_query(mask_urls(value))


def is_sent_with_requests(key: str, value: str) -> bool:
    """Whether this is the literal value of a header or a query parameter, which may be a credential of any name."""
    return bool(value and _REQUEST_PATH.search(key) and not _REFERENCE.fullmatch(value))


def mask_line(line: str, before: str = "") -> str:
    """A line of a user's file as it may be quoted. The text `before` it tells whether it is among headers."""
    line = _mask_query(mask_urls(line))
    before = before[-_BLOCK_CHARACTERS:]
    has_headers = re.search(_REQUEST_PARTS, before + line, re.IGNORECASE)
    pieces = []
    position = 0

    def is_secret(key: re.Match[str]) -> bool:
        if not key[1] or names_secret(key[1]) or _REQUEST_PATH.search(key[1]):
            return True
        lead = before + line[max(key.start() - _BLOCK_CHARACTERS, 0) : key.start()]
        return bool(has_headers and (_OPEN_REQUEST_BLOCK.search(lead) or re.search(rf'(?i){_REQUEST_PARTS}\."$', lead)))

    for key in _KEY.finditer(line):
        value = _VALUE.match(line, key.end()) if key.start() >= position and is_secret(key) else None
        if value and not _REFERENCE.fullmatch(value[0].strip('"')) and not value[0].startswith(("${", "{", "[", MASK)):
            pieces += [line[position : value.start()], MASK]
            position = value.end()
    return "".join(pieces) + line[position:]


@cache
def names_secret(key: str) -> bool:
    """Whether a key holds a credential. Also with a slip in it, as that is just when its line gets quoted."""
    from difflib import get_close_matches

    word = key.rpartition(".")[2].lower()
    return bool(_SECRET_KEY.search(key) or get_close_matches(word, ["password"], cutoff=0.8))
