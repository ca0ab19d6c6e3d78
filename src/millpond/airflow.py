"""A project as an Airflow task group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from millpond.diagnostics import import_extra
from millpond.project import Project
from millpond.run.selector import select

if TYPE_CHECKING:
    from airflow import sdk
else:
    sdk = import_extra("airflow.sdk", extra="airflow")


def millpond_task_group(
    project: Project,
    group_id: str = "millpond",
    *,
    feed: str | None = None,
    partition_values: Sequence[Mapping[str, Any]] = (),
    reference_time: str | None = None,
    default_args: Mapping[str, Any] | None = None,
    **run_options: Any,
) -> Any:
    """A `TaskGroup` with a task for each action of the project, or of a feed, in the order of their data.

    `partition_values` and `reference_time` may hold Airflow's templates. They and `run_options` go to `Project.run`.
    `default_args` are for the tasks, such as `retries`.
    """
    pipeline = project.pipeline

    def run(action_id: str, partitions: Sequence[Mapping[str, Any]], time: str | None) -> dict[str, object]:
        instance = sdk.get_current_context()["ti"]
        # A retry shares its key, so that it repeats nothing that was published. Clearing a task raises `max_tries`.
        key = f"airflow/{instance.dag_id}/{instance.run_id}/{instance.task_id}/{instance.max_tries}"
        result = project.run(
            f"ids:{action_id}", partition_values=partitions, reference_time=time, key=key, **run_options
        )
        ended = result.actions[action_id]
        for warning in ended.warnings:
            print(warning)
        return {"run_id": result.run_id, "state": ended.state, "reason": ended.reason, **ended.metrics}

    tasks: dict[str, Any] = {}
    with sdk.TaskGroup(group_id, default_args=dict(default_args or {})) as group:
        for action in pipeline.in_order(select(pipeline, feed)):
            declare = sdk.task(task_id=action.id, doc_md=action.metadata.description, multiple_outputs=False)
            task = declare(run)(action.id, list(partition_values), reference_time)
            task.set_upstream([tasks[id_] for id_ in pipeline.predecessors(action.id) if id_ in tasks])
            tasks[action.id] = task
    return group
