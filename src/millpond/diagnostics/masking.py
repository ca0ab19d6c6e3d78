"""Keeps literal credentials out of anything that is shown."""

import re
from functools import cache

MASK = "***"

_WORDS = r"password|passwd|passphrase|pwd|secret|token|credentials?|authorization|cookie|jaas\.config"
_KEYS = r"(?:api|access|secret|private|account|subscription)[._-]?key|(?:store|key)[._-]?pass|key\.pem"
_PATHS = r"(?:^|jwt\.|transformers?\.)key|pubSecKeys\.buffer"  # A whole configuration path starts with a dot.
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
_revealed: set[str] = set()


def remember_secret(value: str) -> None:
    """Masks this value from now on, in case a server or a driver quotes it back."""
    if len(value) >= _SHORTEST_SECRET:
        _revealed.add(value)


def mask_urls(text: str) -> str:
    """Hides secrets in use, and passwords and tokens inside URLs and connection strings."""
    for secret in sorted(_revealed, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _IN_URL.sub(lambda match: (match[1] or match[2] or match[3]) + MASK, text)


def mask_value(key: str, value: str) -> str:
    """A configuration value as it may be shown. A reference to a secret stays as written."""
    if not value or _REFERENCE.fullmatch(value):
        return value
    if names_secret(key) or value.lstrip("#").startswith("CLEAR#"):
        return MASK
    return mask_urls(value)


def mask_line(line: str) -> str:
    """A line of a user's file as it may be quoted."""
    line, pieces, position = mask_urls(line), [], 0
    for key in _KEY.finditer(line):
        value = (
            _VALUE.match(line, key.end()) if key.start() >= position and (not key[1] or names_secret(key[1])) else None
        )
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
