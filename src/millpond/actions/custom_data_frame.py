"""Joins and splits: any number of inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field as Setting

from millpond.actions.base import Step
from millpond.actions.rows.base import FrameAction, attempt
from millpond.actions.transformers.base import ManyToManyTransformer
from millpond.diagnostics import Diagnostic, suggest
from millpond.engines import Frame
from millpond.model import Unavailable
from millpond.stores.store import Lake
from millpond.stores.views import view_name


class CustomDataFrameAction(FrameAction):
    """Makes several outputs from several inputs. All outputs are staged before the first is published."""

    ignored_settings = (
        "input_ids output_ids transformers main_input_id main_output_id recursive_input_ids input_ids_to_ignore_filter"
    )

    input_ids: tuple[str, ...] = ()
    """The data objects to read; without it, those that its SQL names."""
    output_ids: tuple[str, ...] = Setting(min_length=1)
    """The data objects to write. A transformer must give a result for each."""
    transformers: tuple[ManyToManyTransformer, ...] = ()
    """Applied in order. Each sees the inputs and all earlier results."""
    main_input_id: str | None = None
    """The input whose partition values count; without it, the last of those with the most partition columns."""
    main_output_id: str | None = None
    """The output that execution modes compare with; chosen likewise."""
    recursive_input_ids: tuple[str, ...] = ()
    """Tables among the outputs that it also reads, whole and as they were before. `schemaMin` has their columns."""
    input_ids_to_ignore_filter: tuple[str, ...] = ()
    """Inputs that are read whole, whatever the partition values and the execution mode."""

    @property
    def infers_inputs(self) -> bool:
        return self.written is not None and "input_ids" not in self.written.values

    @property
    def recursive_inputs(self) -> Sequence[str]:
        return self.recursive_input_ids

    @property
    def unfiltered_inputs(self) -> Sequence[str]:
        return self.input_ids_to_ignore_filter

    @property
    def declared_main_input(self) -> str | None:
        return self.main_input_id

    @property
    def declared_main_output(self) -> str | None:
        return self.main_output_id

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        for id_, origin in self.references("main_output_id"):
            if id_ not in self.output_ids:
                yield Diagnostic(f"'{id_}' is not among outputIds", origin, suggest(id_, self.output_ids))
        if not self.infers_inputs:
            yield from self.input_problems()

    def input_problems(self) -> Iterator[Diagnostic]:
        """Mistakes in the settings that name some of its inputs."""
        for id_, origin in self.references("main_input_id"):
            if id_ not in self.input_ids:
                yield Diagnostic(f"'{id_}' is not among inputIds", origin, suggest(id_, self.input_ids))
        for id_, origin in self.references("input_ids_to_ignore_filter"):
            if id_ not in (*self.input_ids, *self.recursive_input_ids):
                yield Diagnostic(f"'{id_}' is not among inputIds", origin, suggest(id_, self.input_ids))

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        for id_, origin in self.references("recursive_input_ids"):
            if id_ not in (*self.output_ids, *lake.pipeline.options.allow_as_recursive_input):
                hint = "list it in inputIds instead, or in global.allowAsRecursiveInput"
                yield Diagnostic(f"the recursive input '{id_}' is not among outputIds", origin, hint)
            elif not (store := lake.store(id_)).can("change rows"):
                message = f"'{id_}' is a {store.type}, which cannot be a recursive input"
                yield Diagnostic(message, origin, "use a table, such as a DeltaLakeTableDataObject")

    def transform(self, step: Step, inputs: Mapping[str, Frame], mistakes: list[Diagnostic]) -> dict[str, Frame]:
        frames = dict(inputs)
        unknown = step.engine.empty(None)
        made: dict[str, Frame] = {}
        for transformer in self.transformers:
            results = None
            if not isinstance(transformer, Unavailable):
                results = attempt(lambda: transformer.apply(step, frames), mistakes)  # noqa: B023
            if results is None:
                if (names := transformer.result_names()) is None:  # Later steps may read anything that it gives.
                    return dict.fromkeys(self.output_ids, unknown)
                results = dict.fromkeys(names, unknown)
            frames |= results
            made |= {view_name(name): frame for name, frame in results.items()}
        for id_, origin in self.references("output_ids"):
            if view_name(id_) not in made:
                hint = suggest(id_, frames.keys() - inputs.keys(), listing="name a result after it; there are")
                mistakes.append(Diagnostic(f"no transformer gives a result for '{id_}'", origin, hint))
        return {id_: made.get(view_name(id_), unknown) for id_ in self.output_ids}
