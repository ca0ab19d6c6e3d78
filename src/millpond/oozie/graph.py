"""The rules that Oozie applies to a workflow's graph at submission. Unreachable nodes are legal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from millpond.diagnostics import Diagnostic, Origin, ProjectError, suggest
from millpond.oozie.elements import OozieElement

_KINDS = ("action", "decision", "fork", "join", "kill", "end")
_LONGEST_NAME = 128


class _Edge(NamedTuple):
    element: OozieElement

    @property
    def target(self) -> str:
        return self.element.get("to") or self.element.get("start")

    @property
    def origin(self) -> Origin:
        return self.element.origin("start" if self.element.name == "path" else "to")


def _edges(node: OozieElement) -> list[_Edge]:
    if node.name in ("start", "join"):
        return [_Edge(node)]
    if node.name == "action":
        return [_Edge(child) for child in node.children if child.name in ("ok", "error")]
    return [_Edge(child) for child in node.find("path") + node.find("switch", "*")]


class _Step(NamedTuple):
    """An edge being followed, with what is known of the way to it."""

    edge: _Edge
    fork: OozieElement | None
    decision: OozieElement | None
    without_error: bool


class Graph:
    """A workflow whose structure is right."""

    def __init__(self, workflow: OozieElement) -> None:
        self._start = workflow.find("start")[0]
        self._written = [child for child in workflow.children if child.name in _KINDS]
        self._nodes = {node.get("name"): node for node in reversed(self._written)}
        self._reached: set[OozieElement] = set()
        self._first_decision: dict[OozieElement, OozieElement | None] = {}
        self._fork_of: dict[OozieElement, OozieElement] = {}
        self._joins_of: defaultdict[OozieElement, list[OozieElement]] = defaultdict(list)

    def check(self) -> Iterator[Diagnostic]:
        """Names, transitions and cycles."""
        for node in self._written:
            if (first := self._nodes[node.get("name")]) is not node:
                message = f"the node name '{node.get('name')}' is already used in line {first.origin().line}"
                yield Diagnostic(message, node.origin("name"))
        trail = {self._start: iter(_edges(self._start))}  # No recursion: generated workflows are long.
        while trail:
            node = next(reversed(trail))
            if (edge := next(trail[node], None)) is None:
                del trail[node]
            elif (target := self._nodes.get(edge.target)) is None:
                hint = suggest(edge.target, self._nodes, listing="nodes")
                yield Diagnostic(f"there is no node '{edge.target}'", edge.origin, hint)
            elif target in trail:
                loop = [step.get("name") for step in list(trail)[list(trail).index(target) :]]
                yield Diagnostic(f"the workflow has a cycle: {' -> '.join([*loop, edge.target])}", edge.origin)
            elif target not in self._reached:
                self._reached.add(target)
                trail[target] = iter(_edges(target))
                if len(edge.target) > _LONGEST_NAME:
                    yield Diagnostic(f"a node's name can have {_LONGEST_NAME} characters", target.origin("name"))

    def check_forks(self) -> Iterator[Diagnostic]:
        """Pairs of forks and joins, once `check` has found nothing."""
        pending: list[Iterator[_Step]] = [iter([_Step(_Edge(self._start), None, None, True)])]
        expanded: set[OozieElement] = set()
        try:
            while pending:
                if (step := next(pending[-1], None)) is None:
                    pending.pop()
                    continue
                node = self._nodes[step.edge.target]
                self._enter(node, step)
                if node not in expanded and node.name != "join":
                    expanded.add(node)
                    pending.append(self._leave(node, step))
        except ProjectError as error:
            yield from error.diagnostics

    def _enter(self, node: OozieElement, step: _Step) -> None:
        name = node.get("name")
        fork = step.fork
        if node.name == "end" and fork:
            message = f"'{name}' ends the workflow from inside the fork '{fork.get('name')}'"
            raise ProjectError(message, step.edge.origin, "go to the fork's join, or to a kill node")
        if node.name == "join":
            if not fork:
                raise ProjectError(f"the join '{name}' is reached outside any fork", step.edge.origin)
            if node not in self._fork_of:
                self._joins_of[fork].append(node)
            if (other := self._fork_of.setdefault(node, fork)) is not fork:
                message = f"the join '{name}' closes two forks, '{other.get('name')}' and '{fork.get('name')}'"
                raise ProjectError(message, step.edge.origin, "give each fork a join of its own")
        elif step.without_error and node.name not in ("kill", "end"):
            if node in self._first_decision and not (step.decision and self._first_decision[node] is step.decision):
                raise ProjectError(f"'{name}' could run twice: parallel paths lead to it", step.edge.origin)
            self._first_decision[node] = step.decision

    def _leave(self, node: OozieElement, step: _Step) -> Iterator[_Step]:
        if node.name != "fork":
            decision = step.decision or (node if node.name == "decision" else None)
            for edge in _edges(node):
                yield _Step(edge, step.fork, decision, step.without_error and edge.element.name != "error")
            return
        name = node.get("name")
        started = set()
        for edge in _edges(node):
            if edge.target in started and self._nodes[edge.target].name not in ("join", "kill"):
                raise ProjectError(f"the fork '{name}' starts '{edge.target}' twice", edge.origin)
            started.add(edge.target)
            yield step._replace(edge=edge, fork=node)
        joins = self._joins_of[node]
        if len(joins) != 1:
            found = "several joins: " + ", ".join(join.get("name") for join in joins) if joins else "no join"
            raise ProjectError(f"the paths of the fork '{name}' reach {found}", node.origin(), "they need one join")
        yield step._replace(edge=_Edge(joins[0]))
