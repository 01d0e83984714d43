from collections.abc import Iterator

import pytest

from tests.harness.kafka import Kafka


@pytest.fixture
def kafka(kafka: Kafka) -> Iterator[Kafka]:
    """Pages name their topics as they please, so each leaves the shared broker as it found it."""
    before = set(kafka.topics())
    yield kafka
    for topic in set(kafka.topics()) - before:
        if not topic.startswith("__"):
            kafka.delete_topic(topic)
