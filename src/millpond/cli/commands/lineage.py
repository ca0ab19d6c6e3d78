"""`millpond lineage`"""

from argparse import ArgumentParser, Namespace

import millpond
from millpond.cli.commands import project_of, show


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("node", nargs="?", metavar="ID[.COLUMN]", help="a data object or a column (default: the whole project)")
    add("--upstream", action="store_true", help="only where it comes from")
    add("--downstream", action="store_true", help="only what it feeds")
    add("--depth", type=int, metavar="N", help="follow at most N actions")
    add("--format", choices=("text", "mermaid", "json"), default="text", help="(default: text)")


def run(args: Namespace) -> int:
    from millpond.catalog import lineage_text as text
    from millpond.catalog.lineage import Direction, Lineage
    from millpond.catalog.survey import survey

    if args.depth is not None and args.depth < 1:
        raise millpond.ProjectError("--depth must be at least 1")
    if not args.node and (args.upstream or args.downstream or args.depth):
        raise millpond.ProjectError("--upstream, --downstream and --depth need a data object or a column")
    found = survey(project_of(args))
    lineage = Lineage(found)
    show(found.errors)
    if args.node:
        node = lineage.find(args.node)
        both = args.upstream == args.downstream
        sides: tuple[Direction, ...] = ("upstream", "downstream")
        walks = {side: lineage.walk(node, side, args.depth) for side in sides if both or getattr(args, side)}
        nodes = [node]
        edges = [edge for walk in walks.values() for edge in walk]
        lists = {str(side): walk for side, walk in walks.items()}
        plain = text.as_tree(lineage, node, walks)
    else:
        node = None
        nodes = list(found.pipeline.data_objects)
        edges = [edge for edge in lineage.edges if edge.kind == "data"]
        lists = {"edges": lineage.edges}
        plain = text.as_list(edges)
    if args.format == "json":
        print(text.as_json(lineage, node, lists))
    else:
        print(text.as_mermaid(nodes, edges) if args.format == "mermaid" else plain)
    return millpond.ProjectError.exit_status if found.errors else 0
