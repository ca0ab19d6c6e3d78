"""What a coordinator, a dataset and a bundle must meet beyond their structure."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from millpond.diagnostics import Diagnostic, suggest
from millpond.oozie import times
from millpond.oozie.elements import OozieElement, is_literal

_EXECUTIONS = ("FIFO", "LIFO", "LAST_ONLY", "NONE")
_EXPRESSION = re.compile(r"""\$\{(?:'[^']*'|"[^"]*"|[^'"}])*\}""")
_EVENT_CALL = re.compile(r"""coord:(?:data|database|table)(In|Out)\w*\s*\(\s*(?:'([^']*)'|"([^"]*)")""")
_WHOLE_CALL = re.compile(r"\$\{\s*coord:(\w+)\s*\(\s*([-+]?[0-9]{1,9})\s*(?:,[^()]*)?\)\s*\}")
_FUNCTION = re.compile(r"\bcoord:(\w+)\s*\(")
_INSTANCE_FUNCTIONS = ("current", "latest", "future", "offset", "absolute", "endOfDays", "endOfWeeks", "endOfMonths")
_INSTANCE_HELPERS = (
    *("currentRange", "latestRange", "futureRange", "hoursInDay", "daysInMonth", "tzOffset", "formatTime"),
    *("epochTime", "dateOffset", "dateTzOffset", "nominalTime", "actualTime", "conf", "user"),
    *("minutes", "hours", "days", "months"),
)


def check_coordinator(app: OozieElement) -> Iterator[Diagnostic]:
    yield from times.check_frequency(app)
    yield from times.check_zone(app)
    yield from times.check_date(app, "start")
    yield from times.check_date(app, "end")
    start = times.read_date(app.get("start"))
    end = times.read_date(app.get("end"))
    if start and end and start >= end:
        yield Diagnostic(f"the end, {app.get('end')}, must be after the start, {app.get('start')}", app.origin("end"))
    yield from _check_controls(app)
    for block in app.find("datasets"):
        yield from check_datasets(block)
    yield from _check_events(app)


def _check_controls(app: OozieElement) -> Iterator[Diagnostic]:
    for control in app.find("controls", "*"):
        if not control.text or not is_literal(control.text):
            continue
        if control.name == "execution" and control.text not in _EXECUTIONS:
            hint = suggest(control.text, _EXECUTIONS, listing="choose from")
            yield Diagnostic(f"unknown execution order '{control.text}'", control.text_origin(), hint)
        elif control.name != "execution" and not times.is_integer(control.text):
            yield Diagnostic(f"<{control.name}> must be a whole number, not '{control.text}'", control.text_origin())


def check_datasets(block: OozieElement) -> Iterator[Diagnostic]:
    for dataset in block.find("dataset"):
        yield from times.check_frequency(dataset)
        yield from times.check_zone(dataset)
        yield from times.check_date(dataset, "initial-instance")
        if (first := times.read_date(dataset.get("initial-instance"))) and first.timestamp() < 0:
            yield Diagnostic("a dataset cannot begin before 1970", dataset.origin("initial-instance"))


def _check_events(app: OozieElement) -> Iterator[Diagnostic]:
    inputs = app.find("input-events", "data-in")
    outputs = app.find("output-events", "data-out")
    for events in (inputs, outputs):
        yield from _repeated_names(events)
        for event in events:
            yield from _check_instances(event)
    logic = [element for block in app.find("input-logic") for element in block.walk()]
    names = {
        "In": [event.get("name") for event in inputs + logic if event.get("name")],
        "Out": [event.get("name") for event in outputs],
    }
    for operand in logic:
        if operand.name == "data-in" and _is_missing(name := operand.get("dataset"), names["In"]):
            hint = suggest(name, names["In"], listing="inputs")
            yield Diagnostic(f"there is no <data-in> named '{name}'", operand.origin("dataset"), hint)
    for value in app.find("action", "workflow", "configuration", "property", "value"):
        for direction, single, double in _EVENT_CALL.findall(" ".join(_EXPRESSION.findall(value.text))):
            if _is_missing(name := single or double, names[direction]):
                hint = suggest(name, names[direction], listing="there are")
                yield Diagnostic(f"there is no <data-{direction.lower()}> named '{name}'", value.text_origin(), hint)


def _is_missing(name: str, known: Collection[str]) -> bool:
    return is_literal(name) and name not in known and all(map(is_literal, known))


def _check_instances(event: OozieElement) -> Iterator[Diagnostic]:
    known = _INSTANCE_FUNCTIONS + _INSTANCE_HELPERS
    for instance in event.children:
        if not instance.text:
            yield Diagnostic(f"<{instance.name}> is empty", instance.origin(), "write one like ${coord:current(0)}")
        elif "," in _EXPRESSION.sub("", instance.text):
            yield Diagnostic(f"<{instance.name}> takes one instance, not a list", instance.text_origin())
        for function in _FUNCTION.findall(instance.text):
            if function not in known and (hint := suggest(function, known)):  # A server may add functions.
                yield Diagnostic(f"coord:{function} gives no instance", instance.text_origin(), hint)
    first, last = (_WHOLE_CALL.fullmatch(event.text_of(name)) for name in ("start-instance", "end-instance"))
    if not first or not last or not {first[1], last[1]} <= {"current", "latest", "future"}:
        return
    if first[1] != last[1]:
        message = f"a range cannot run from coord:{first[1]} to coord:{last[1]}"
        yield Diagnostic(message, event.children[0].text_origin(), "use one function for both ends")
    elif int(first[2]) > int(last[2]):
        yield Diagnostic("the range starts after its end", event.children[0].text_origin())


def check_bundle(app: OozieElement) -> Iterator[Diagnostic]:
    for time in app.find("controls", "kick-off-time"):
        if time.text:
            yield from times.check_date(time)
    yield from _repeated_names(app.find("coordinator"))


def _repeated_names(elements: list[OozieElement]) -> Iterator[Diagnostic]:
    seen: dict[str, OozieElement] = {}
    for element in elements:
        if (first := seen.setdefault(name := element.get("name"), element)) is not element:
            message = f"<{element.name}> '{name}' is already defined in line {first.origin().line}"
            yield Diagnostic(message, element.origin("name"))
