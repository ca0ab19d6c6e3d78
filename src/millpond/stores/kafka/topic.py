"""The data object for a Kafka topic."""

from __future__ import annotations

from millpond.diagnostics import import_extra
from millpond.stores.kafka.settings import KafkaTopicSettings
from millpond.stores.store import Contents, Lake


class KafkaTopicDataObject(KafkaTopicSettings):
    """A Kafka topic. Reading gives its committed records, and each write appends in one transaction."""

    def open(self, lake: Lake) -> Contents:
        import_extra("confluent_kafka", extra="kafka")
        from millpond.stores.kafka.contents import TopicContents

        return TopicContents(self, lake)
