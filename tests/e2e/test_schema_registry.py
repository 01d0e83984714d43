"""Avro on real pods, with a registry that asks for a password."""

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from tests.e2e.apps import counter, create_topics, wait_for_counts
from tests.harness.kafka import Row
from tests.harness.registry import Registry

APP = "typed"
SCHEMA = '{"type": "record", "name": "Event", "fields": [{"name": "n", "type": "int"}]}'


def test_a_wrong_registry_password_is_shown_and_a_new_secret_mends_it(cluster):
    def set_password(password):
        cluster.apply_secret("registry", {"username": "shop", "password": password})

    with Registry(host=cluster.host, login=("shop", "right-horse")) as registry:
        client = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": "shop:right-horse"})
        write = AvroSerializer(client, SCHEMA, conf={"subject.name.strategy": topic_subject_name_strategy})
        place = SerializationContext(f"{APP}-in", "value")
        create_topics(cluster, APP)
        cluster.kafka.produce(f"{APP}-in", [Row(key, write({"n": n}, place)) for key, n in zip("aaab", (1, 0, 2, 3))])

        set_password("wrong-horse")
        manifest = counter(cluster, APP, schemaRegistry={"url": registry.url, "secretName": "registry"})
        manifest["spec"]["topology"][0]["stream"]["value"] = "avro"
        cluster.apply(manifest)
        assert "schema registry" in cluster.wait_for_reason(APP, "AuthenticationFailed")["Ready"]["message"]
        assert "horse" not in cluster.describe(APP)

        set_password("right-horse")
        cluster.wait_for_reason(APP, "Running")
        wait_for_counts(cluster, APP, {"a": 2, "b": 1})
