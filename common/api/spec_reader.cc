// Generated from common/api/fields/spec.py by `make generate`. Do not edit.
// clang-format off

#include "common/api/spec_reader.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "common/api/login_rules.h"
#include "common/api/rules.h"
#include "common/api/topic_config.h"

namespace millrace::spec {

namespace {

void read_kafka_tls(Reader& reader, const Node* node, KafkaTls& out) {
  const Node& map = reader.object(node, {"secretName", "caSecretName"});
  out.secret_name = read_object_name(reader, map.find("secretName")).value_or(out.secret_name);
  out.ca_secret_name = read_object_name(reader, map.find("caSecretName")).value_or(out.ca_secret_name);
}

void read_oauth(Reader& reader, const Node* node, OAuth& out) {
  const Node& map = reader.object(node, {"tokenUrl", "scope", "audience", "extensions"});
  out.token_url = read_url(reader, map.find("tokenUrl"), {"https://", "http://"}).value_or(out.token_url);
  out.scope = reader.text(map.find("scope")).value_or(out.scope);
  out.audience = reader.text(map.find("audience")).value_or(out.audience);
  out.extensions = read_sasl_extensions(reader, map.find("extensions"));
  check_oauth(reader, map, out);
}

void read_aws_iam(Reader& reader, const Node* node, AwsIam& out) {
  const Node& map = reader.object(node, {"region", "roleArn"});
  out.region = read_aws_region(reader, reader.required(map, "region", "eu-west-1")).value_or(out.region);
  out.role_arn = read_role_arn(reader, map.find("roleArn")).value_or(out.role_arn);
}

void read_kerberos(Reader& reader, const Node* node, Kerberos& out) {
  const Node& map = reader.object(node, {"serviceName", "principal", "kdc"});
  out.service_name = reader.name(map.find("serviceName"), 63).value_or(out.service_name);
  out.principal = read_principal(reader, reader.required(map, "principal", "shop@EXAMPLE.COM")).value_or(out.principal);
  out.kdc = read_server_list(reader, map.find("kdc")).value_or(out.kdc);
}

void read_kafka_sasl(Reader& reader, const Node* node, KafkaSasl& out) {
  const Node& map = reader.object(node, {"mechanism", "secretName", "oauth", "aws", "kerberos"});
  out.mechanism = read_word(reader, reader.required(map, "mechanism", "SCRAM-SHA-512"), {"PLAIN", "SCRAM-SHA-256",
      "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"}).value_or(out.mechanism);
  out.secret_name = read_object_name(reader, map.find("secretName")).value_or(out.secret_name);
  if (const Node* given = map.find("oauth"); is_set(given)) read_oauth(reader, given, out.oauth.emplace());
  if (const Node* given = map.find("aws"); is_set(given)) read_aws_iam(reader, given, out.aws.emplace());
  if (const Node* given = map.find("kerberos"); is_set(given)) read_kerberos(reader, given, out.kerberos.emplace());
  check_sasl(reader, map, out);
}

void read_kafka(Reader& reader, const Node* node, Kafka& out) {
  const Node& map = reader.object(node, {"bootstrapServers", "replicationFactor", "topicConfig", "config", "dataClient",
      "tls", "sasl"});
  out.bootstrap_servers = read_server_list(reader, map.find("bootstrapServers")).value_or(out.bootstrap_servers);
  out.replication_factor = reader.integer(map.find("replicationFactor"), 1, 32);
  out.topic_config = read_topic_config(reader, map.find("topicConfig"));
  read_client_settings(reader, map, out);
  out.data_client = read_data_client(reader, map.find("dataClient")).value_or(out.data_client);
  if (const Node* given = map.find("tls"); is_set(given)) read_kafka_tls(reader, given, out.tls.emplace());
  if (const Node* given = map.find("sasl"); is_set(given)) read_kafka_sasl(reader, given, out.sasl.emplace());
}

void read_on_error(Reader& reader, const Node* node, OnError& out) {
  const Node& map = reader.object(node, {"action", "topic"});
  out.action = read_error_action(reader, map.find("action")).value_or(out.action);
  read_dead_letter_topic(reader, map, out);
}

void read_schema_registry(Reader& reader, const Node* node, SchemaRegistry& out) {
  const Node& map = reader.object(node, {"url", "secretName", "oauth"});
  out.url = read_url(reader, reader.required(map, "url", "http://registry:8081"), {"https://",
      "http://"}).value_or(out.url);
  out.secret_name = read_object_name(reader, map.find("secretName")).value_or(out.secret_name);
  if (const Node* given = map.find("oauth"); is_set(given)) read_oauth(reader, given, out.oauth.emplace());
  check_registry_oauth(reader, map, out);
}

void read_standby(Reader& reader, const Node* node, Standby& out) {
  const Node& map = reader.object(node, {"minReplicas", "maxReplicas"});
  out.min_replicas = reader.integer(map.find("minReplicas"), 0, 8).value_or(out.min_replicas);
  out.max_replicas = reader.integer(map.find("maxReplicas"), std::max(0, out.min_replicas), 8).value_or(std::max(0,
      out.min_replicas));
}

void read_amounts(Reader& reader, const Node* node, std::map<std::string, std::string>& out) {
  const Node& map = reader.object(node, {"cpu", "memory", "ephemeral-storage"});
  if (const auto text = read_cpu_quantity(reader, map.find("cpu"))) out["cpu"] = *text;
  if (const auto text = read_byte_quantity(reader, map.find("memory"))) out["memory"] = *text;
  if (const auto text = read_byte_quantity(reader, map.find("ephemeral-storage"))) out["ephemeral-storage"] = *text;
}

void read_resources(Reader& reader, const Node* node, Resources& out) {
  const Node& map = reader.object(node, {"requests", "limits"});
  read_amounts(reader, map.find("requests"), out.requests);
  read_amounts(reader, map.find("limits"), out.limits);
  check_requests_within_limits(reader, map, out);
}

void read_storage(Reader& reader, const Node* node, Storage& out) {
  const Node& map = reader.object(node, {"size", "persistent", "storageClassName"});
  out.storage_class_name = read_object_name(reader, map.find("storageClassName")).value_or(out.storage_class_name);
  out.size = read_byte_quantity(reader, map.find("size")).value_or(out.size);
  out.persistent = reader.boolean(map.find("persistent")).value_or(has_storage_class(out));
  check_storage_class(reader, map, out);
}

void read_pod_metadata(Reader& reader, const Node* node, PodTemplate& out) {
  const Node& map = reader.object(node, {"labels", "annotations"});
  check_annotation_keys(reader, map, out);
  out.labels = read_labels(reader, map.find("labels"));
  out.annotations = reader.text_map(map.find("annotations"));
}

void read_pod_spec(Reader& reader, const Node* node, PodTemplate& out) {
  const Node& map = reader.object(node, {"nodeSelector", "tolerations", "affinity", "topologySpreadConstraints",
      "priorityClassName", "serviceAccountName", "imagePullSecrets", "terminationGracePeriodSeconds"});
  read_labels(reader, map.find("nodeSelector"));
  check_tolerations(reader, map.find("tolerations"));
  check_affinity(reader, map.find("affinity"));
  check_spread_constraints(reader, map.find("topologySpreadConstraints"));
  read_object_name(reader, map.find("priorityClassName"));
  read_object_name(reader, map.find("serviceAccountName"));
  check_pull_secrets(reader, map.find("imagePullSecrets"));
  reader.integer(map.find("terminationGracePeriodSeconds"), 0, 86'400);
  keep_pod_spec(reader, map, out);
}

void read_pod_template(Reader& reader, const Node* node, PodTemplate& out) {
  const Node& map = reader.object(node, {"metadata", "spec"});
  read_pod_metadata(reader, map.find("metadata"), out);
  read_pod_spec(reader, map.find("spec"), out);
}

void read_autoscaling(Reader& reader, const Node* node, Autoscaling& out) {
  const Node& map = reader.object(node, {"minReplicas", "maxReplicas", "targetUtilization", "catchUpTime",
      "scaleInAfter", "sleepAfter", "recommendOnly"});
  out.min_replicas = reader.integer(map.find("minReplicas"), 0, 1000).value_or(out.min_replicas);
  out.max_replicas = reader.integer(reader.required(map, "maxReplicas", "8"), std::max(1, out.min_replicas),
      1000).value_or(std::max(1, out.min_replicas));
  out.target_utilization = reader.integer(map.find("targetUtilization"), 1, 100).value_or(out.target_utilization);
  out.catch_up_time_ms = reader.duration(map.find("catchUpTime"), 1000).value_or(out.catch_up_time_ms);
  out.scale_in_after_ms = reader.duration(map.find("scaleInAfter"), 1000).value_or(out.scale_in_after_ms);
  out.sleep_after_ms = reader.duration(map.find("sleepAfter"), 1000).value_or(out.sleep_after_ms);
  out.recommend_only = reader.boolean(map.find("recommendOnly")).value_or(out.recommend_only);
}

void read_snapshots(Reader& reader, const Node* node, Snapshots& out) {
  const Node& map = reader.object(node, {"url", "endpoint", "region", "secretName", "instanceMetadata", "keep",
      "interval", "bandwidth"});
  out.url = read_url(reader, reader.required(map, "url", "s3://bucket/prefix"), {"s3://", "azure://",
      "file:///"}).value_or(out.url);
  out.endpoint = read_url(reader, map.find("endpoint"), {"https://", "http://"}).value_or(out.endpoint);
  check_azure_endpoint(reader, map, out);
  out.secret_name = read_object_name(reader, map.find("secretName")).value_or(out.secret_name);
  out.region = read_object_name(reader, map.find("region")).value_or(out.region);
  out.instance_metadata = reader.boolean(map.find("instanceMetadata")).value_or(out.instance_metadata);
  out.keep = reader.integer(map.find("keep"), 1, 1000).value_or(out.keep);
  out.interval_ms = reader.duration(map.find("interval"), 1000).value_or(out.interval_ms);
  out.bandwidth_bytes_per_second = read_byte_count(reader,
      map.find("bandwidth")).value_or(out.bandwidth_bytes_per_second);
}

void read_reprocess(Reader& reader, const Node* node, Reprocess& out) {
  const Node& map = reader.object(node, {"id", "from", "fromSnapshot"});
  out.id = reader.name(reader.required(map, "id", "after-the-tax-fix"), 63).value_or(out.id);
  out.from_ms = read_start_time(reader, map.find("from"));
  out.from_snapshot = read_object_name(reader, map.find("fromSnapshot")).value_or(out.from_snapshot);
  check_one_start(reader, map, out);
}

void read_clone_from(Reader& reader, const Node* node, CloneFrom& out) {
  const Node& map = reader.object(node, {"snapshot"});
  out.snapshot = read_object_name(reader, reader.required(map, "snapshot",
      "before-the-upgrade")).value_or(out.snapshot);
}

}  // namespace

void read_spec(Reader& reader, const Node* node, const ParseOptions& options, StreamApp& out) {
  const Node& map = reader.object(node, {"applicationId", "kafka", "guarantee", "onError", "topology", "params",
      "image", "commitInterval", "sessionTimeout", "idleAdvance", "schemaRegistry", "replicas", "threads", "standby",
      "suspend", "resources", "storage", "podTemplate", "autoscaling", "recoveryTarget", "snapshots", "deletionPolicy",
      "reprocess", "cloneFrom"});
  out.application_id = reader.name(map.find("applicationId"), 180).value_or(default_application_id(out));
  check_application_id(reader, map, out);
  read_kafka(reader, map.find("kafka"), out.kafka);
  if (options.needs_kafka) require_brokers(reader, map, out);
  if (options.needs_topology) require_topology_or_image(reader, map, out);
  out.image = read_image(reader, map.find("image")).value_or(out.image);
  out.guarantee = read_guarantee(reader, map.find("guarantee")).value_or(out.guarantee);
  read_on_error(reader, map.find("onError"), out.on_error);
  out.topology = node_if_set(map.find("topology"));
  out.params = read_params(reader, map.find("params"));
  out.commit_interval_ms = reader.duration(map.find("commitInterval"), 1, 60'000).value_or(out.commit_interval_ms);
  out.session_timeout_ms = reader.duration(map.find("sessionTimeout"), 1000, 300'000).value_or(out.session_timeout_ms);
  out.idle_advance_ms = reader.duration(map.find("idleAdvance"), 1);
  if (const Node* given = map.find("schemaRegistry"); is_set(given)) read_schema_registry(reader, given,
      out.schema_registry.emplace());
  out.replicas = reader.integer(map.find("replicas"), 0, 1000).value_or(out.replicas);
  out.threads = reader.integer(map.find("threads"), 1, 64).value_or(out.threads);
  read_standby(reader, map.find("standby"), out.standby);
  out.suspend = reader.boolean(map.find("suspend")).value_or(out.suspend);
  read_resources(reader, map.find("resources"), out.resources);
  read_storage(reader, map.find("storage"), out.storage);
  read_pod_template(reader, map.find("podTemplate"), out.pod_template);
  if (const Node* given = map.find("autoscaling"); is_set(given)) read_autoscaling(reader, given,
      out.autoscaling.emplace());
  if (const Node* given = map.find("reprocess"); is_set(given)) read_reprocess(reader, given, out.reprocess.emplace());
  out.recovery_target_ms = reader.duration(map.find("recoveryTarget"), 1000);
  if (const Node* given = map.find("snapshots"); is_set(given)) read_snapshots(reader, given, out.snapshots.emplace());
  out.deletion_policy = read_deletion_policy(reader, map.find("deletionPolicy")).value_or(out.deletion_policy);
  if (const Node* given = map.find("cloneFrom"); is_set(given)) read_clone_from(reader, given,
      out.clone_from.emplace());
  check_savepoint_store(reader, map, out);
}

std::optional<DataClient> read_data_client(Reader& reader, const Node* node) {
  return reader.choice<DataClient>(node, {"auto", "builtIn", "librdkafka"});
}

std::optional<ErrorAction> read_error_action(Reader& reader, const Node* node) {
  return reader.choice<ErrorAction>(node, {"fail", "skip", "deadLetter"});
}

std::optional<Guarantee> read_guarantee(Reader& reader, const Node* node) {
  return reader.choice<Guarantee>(node, {"exactlyOnce", "atLeastOnce"});
}

std::optional<DeletionPolicy> read_deletion_policy(Reader& reader, const Node* node) {
  return reader.choice<DeletionPolicy>(node, {"Retain", "Delete"});
}

const std::vector<ClientSetting>& client_settings() {
  static const std::vector<ClientSetting> settings = {
      {.name = "batch.num.messages", .clients = Clients::kProducers, .bounds = std::pair(1, 1000000)},
      {.name = "batch.size", .clients = Clients::kProducers, .bounds = std::pair(1, 100000000)},
      {.name = "broker.address.family", .clients = Clients::kAll, .choices = {"any", "v4", "v6"}},
      {.name = "check.crcs", .clients = Clients::kConsumers, .choices = {"true", "false"}},
      {.name = "client.rack", .clients = Clients::kConsumers},
      {.name = "compression.level", .clients = Clients::kProducers, .bounds = std::pair(-1, 12)},
      {.name = "compression.type", .clients = Clients::kProducers, .choices = {"none", "gzip", "snappy", "lz4", "zstd"}},
      {.name = "connections.max.idle.ms", .clients = Clients::kAll, .bounds = std::pair(0, 86400000)},
      {.name = "fetch.max.bytes", .clients = Clients::kConsumers, .bounds = std::pair(1000000, 100000000)},
      {.name = "fetch.min.bytes", .clients = Clients::kConsumers, .bounds = std::pair(1, 100000000)},
      {.name = "fetch.wait.max.ms", .clients = Clients::kConsumers, .bounds = std::pair(0, 5000)},
      {.name = "linger.ms", .clients = Clients::kProducers, .bounds = std::pair(0, 1000)},
      {.name = "max.partition.fetch.bytes", .clients = Clients::kConsumers, .bounds = std::pair(1, 100000000)},
      {.name = "message.max.bytes", .clients = Clients::kProducers, .bounds = std::pair(1000, 100000000)},
      {.name = "reconnect.backoff.max.ms", .clients = Clients::kAll, .bounds = std::pair(100, 3600000)},
      {.name = "socket.connection.setup.timeout.ms", .clients = Clients::kAll, .bounds = std::pair(1000, 3600000)},
      {.name = "socket.keepalive.enable", .clients = Clients::kAll, .choices = {"true", "false"}},
      {.name = "socket.nagle.disable", .clients = Clients::kAll, .choices = {"true", "false"}},
      {.name = "socket.receive.buffer.bytes", .clients = Clients::kAll, .bounds = std::pair(0, 100000000)},
      {.name = "socket.send.buffer.bytes", .clients = Clients::kAll, .bounds = std::pair(0, 100000000)},
  };
  return settings;
}

}  // namespace millrace::spec
