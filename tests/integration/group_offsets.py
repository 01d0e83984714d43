"""Offsets that a user sets by hand."""

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition

from tests.harness.app import App


def set_offset(app: App, offset: int) -> None:
    """As kafka-consumer-groups --reset-offsets does, which the broker allows once the group is empty."""
    request = [ConsumerGroupTopicPartitions(app.id, [TopicPartition(app.topic("events"), 0, offset)])]

    def is_set() -> bool:
        try:
            return not app.kafka.admin.alter_consumer_group_offsets(request)[app.id].result().topic_partitions[0].error
        except KafkaException:
            return False

    app.wait_for("the offset to be set", is_set)
