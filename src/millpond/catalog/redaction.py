"""What the site may show of settings, code and the messages of runs: no credential, and no value from the data."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import millpond
from millpond import hocon
from millpond.diagnostics.masking import MASK, mask_credentials, mask_value
from millpond.model import Secret, Settings
from millpond.run.records import ActionRecord

_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+)["']?\s*[=:]\s*(?=((?:'[^']*')+|(?:"(?:[^"\\]|\\.)*")+))""")
_SIGN_IN = re.compile(r"(\b(?:Bearer|Basic) +)(?=[A-Za-z]*[0-9=._-])[\w.+/=-]{8,}|(https?://)[^/:@\s]+(?=@)")
_PLACE = re.compile(r"[^:\n]+:\d+:\d+: ")
_MEASURE = re.compile(r"^('.*?' of '[\w-]+') is .*?(?:, but (should be .*))?$")
_EXCEPTIONS_TEXT = re.compile(r"( failed: [A-Z]\w+): .*")
_QUOTED = re.compile(r"(?<!\w)'.*?(?:'(?!\w)|$)|\".*?(?:\"|$)")
_COUNT_OR_WORD = re.compile(r"(\d[\d,]* (?:rows?|files?|versions?)\b)|\w+")
_NOT_SETTINGS = {"written", "id", "reason", "metadata"}


def without_credentials(text: str) -> str:
    """For code and prose, where `a.token = b.token` is no secret, and `token = 'abc'` is."""
    text = _SIGN_IN.sub(lambda match: (match[1] or match[2]) + MASK, mask_credentials(text))
    pieces = []
    position = 0
    for match in _ASSIGNMENT.finditer(text):
        key = match[1]
        quote = match[2][0]
        value = match[2][1:-1]
        if match.start() >= position and value and not value.startswith("${") and mask_value(key, value) == MASK:
            pieces += [text[position : match.end()], quote + MASK + quote]
            position = match.end(2)
    return "".join(pieces) + text[position:]


def without_partition_values(text: str, columns: Collection[str]) -> str:
    """For a text that may name partitions, as `column=value`."""
    names = "|".join(map(re.escape, columns))
    return re.sub(rf"(?i)\b({names})=[^;]*", rf"\1={MASK}", text) if columns else text


def without_data(message: str, own: Collection[str], action: ActionRecord) -> str:
    """A message from the record of an action. Only format 1, which has no `work`, stored values in them."""
    return message if action.work else _known_words(message, own)


def _known_words(message: str, own: Collection[str]) -> str:
    """An engine or `raise_error` may have put a value anywhere.

    So it keeps only its place, counts of rows, the project's `own` words, and words that Millpond itself uses.
    """
    place = _PLACE.match(message)
    start = place.end() if place else 0
    text = _EXCEPTIONS_TEXT.sub(r"\1", message[start:].partition("\n")[0])
    if measure := _MEASURE.match(text):
        text = f"{measure[1]} {measure[2] or 'is not as expected'}"
    text = _QUOTED.sub(lambda quoted: quoted[0] if words_of([quoted[0]]).issubset(own) else f"'{MASK}'", text)

    def shown(word: re.Match[str]) -> str:
        return word[0] if word[1] or word[0] in own or word[0] in _our_words() else MASK

    return message[:start] + _COUNT_OR_WORD.sub(shown, text)


def words_of(texts: Iterable[str]) -> set[str]:
    return set(re.findall(r"\w+", " ".join(texts)))


@cache
def _our_words() -> set[str]:
    sources = (path.read_text("utf-8") for path in Path(millpond.__file__).parent.rglob("*.py"))
    return {word for word in words_of(sources) if word.isalpha()}


class SettingsRedactor:
    """Gives the settings of a block as the site may show them, with every credential masked."""

    def __init__(self, config: hocon.Object) -> None:
        self._masked = dict(_differences(config, json.loads(hocon.to_masked_json(config))))

    def settings(self, block: Settings) -> dict[str, Any]:
        """Those that the project has set, as plain data under today's keys."""
        written = block.written.values if block.written else {}
        shown = dict[str, Any]()
        element = block.written.element if block.written else ""
        for field, info in type(block).model_fields.items():
            if field in block.model_fields_set and field not in _NOT_SETTINGS:
                value = getattr(block, field)
                key = info.alias or field
                if field == "own_settings":  # Nothing tells which of the keys of a user's own type are secret.
                    shown |= {own: MASK for own in value if own not in shown}
                elif field.endswith("_cmd"):  # Nor which of a program's arguments.
                    shown[key] = re.sub(r"(?s)([\s=]).*", rf"\1{MASK}", value.strip(), count=1)
                elif field.endswith("headers") and isinstance(value, Mapping):
                    shown[key] = dict.fromkeys(value, MASK)
                elif (plain := self._value(key, value, written.get(field), element)) not in (None, [], {}):
                    shown[key] = plain
        return shown

    def _value(self, key: str, value: Any, written: hocon.Value | None, element: str) -> Any:
        if isinstance(value, Secret):
            return repr(value)
        if isinstance(value, Settings):
            return self.settings(value)
        if isinstance(value, tuple) and not (isinstance(written, hocon.Array) and all(map(_is_plain, value))):
            return [self._value(key, item, None, element) for item in value]
        if isinstance(value, dict) and not (written and all(map(_is_plain, value.values()))):
            return {name: self._value(name, item, None, element) for name, item in value.items()}
        if written:
            return self._written(key, written, element)
        if isinstance(value, bool):
            return str(value).lower()
        return without_credentials(mask_value(key, str(value))) if isinstance(value, str | int | float) else None

    def _written(self, key: str, value: hocon.Value, element: str) -> Any:
        if isinstance(value, hocon.Array):
            return [self._written(key, item, element) for item in value.items]
        if isinstance(value, hocon.Object):
            return {name: self._written(f"{key}.{name}", item, element) for name, item in value.fields.items()}
        text = self._masked.get(value, value.text).replace("~{id}", element)
        return without_credentials(text if isinstance(value.value, bool) else mask_value(key, text))


def _is_plain(value: Any) -> bool:
    return not isinstance(value, Settings | Secret)


def _differences(value: hocon.Value, masked: Any) -> Iterator[tuple[hocon.Scalar, str]]:
    """Masking the whole configuration finds a secret that a substitution has carried to a harmless key."""
    if isinstance(value, hocon.Object):
        for key, field in value.fields.items():
            yield from _differences(field, masked[key])
    elif isinstance(value, hocon.Array):
        for item, shown in zip(value.items, masked, strict=True):
            yield from _differences(item, shown)
    elif masked != value.value:
        yield value, masked
