"""All that can be done with a Kafka topic, put together from the modules beside this one."""

from __future__ import annotations

from millpond.stores.kafka.reader import TopicReader
from millpond.stores.kafka.staged import StagedRecords
from millpond.stores.store import Change, Staged


class TopicContents(TopicReader):
    """A Kafka topic, to be read or written."""

    def stage(self, change: Change) -> Staged:
        return StagedRecords.stage(self, change)
