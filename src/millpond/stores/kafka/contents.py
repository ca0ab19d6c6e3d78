"""All that can be done with a Kafka topic, put together from the modules beside this one."""

from __future__ import annotations

from millpond.stores.change import Change
from millpond.stores.kafka.reader import TopicReader
from millpond.stores.kafka.staged import StagedRecords, publish_mark
from millpond.stores.store import Staged
from millpond.stores.tracking.marks import Mark


class TopicContents(TopicReader):
    """A Kafka topic, to be read or written."""

    def publish_mark(self, mark: Mark) -> None:
        publish_mark(self, mark)

    def stage(self, change: Change) -> Staged:
        return StagedRecords.stage(self, change)
