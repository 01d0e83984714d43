// Generated from common/api/fields/spec.py by `make generate`. Do not edit.
// clang-format off

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/api/node.h"
#include "common/api/params.h"
#include "common/base/clock.h"

namespace millrace::spec {

inline constexpr int kMaxApplicationId = 180;
inline constexpr int kMaxReplicas = 1000;
inline constexpr int kMaxStandbys = 8;
inline constexpr int kMaxThreads = 64;

enum class DataClient : std::uint8_t { kAuto, kBuiltIn, kLibrdkafka };
enum class ErrorAction : std::uint8_t { kFail, kSkip, kDeadLetter };
enum class Guarantee : std::uint8_t { kExactlyOnce, kAtLeastOnce };
enum class DeletionPolicy : std::uint8_t { kRetain, kDelete };

struct KafkaTls {
  // Holds the CA certificate to trust and, for mutual TLS, the client's certificate and key.
  std::string secret_name;
  // Its `ca.crt` is trusted instead of the one in `secretName`.
  std::string ca_secret_name;
};

struct OAuth {
  // The identity provider's token endpoint. It gets the `clientId` and `clientSecret` of `secretName`. Default: the
  // token of the workers' service account is used.
  std::string token_url;
  // The scopes to ask `tokenUrl` for, separated by spaces.
  std::string scope;
  // Whom the token is for. Required without `tokenUrl`.
  std::string audience;
  // Sent with the token, such as Confluent Cloud's `logicalCluster` and `identityPoolId`.
  std::map<std::string, std::string> extensions;
};

struct AwsIam {
  // The MSK cluster's region.
  std::string region;
  // A role to assume, with the keys in `secretName` or else with the token of the workers' service account.
  std::string role_arn;
};

struct Kerberos {
  // The first part of the brokers' principals.
  std::string service_name = "kafka";
  // The principal to log in as.
  std::string principal;
  // The key distribution centres of the principal's realm. An app needs this to be scaled to zero. Default: those in
  // the Secret's `krb5.conf`, or in DNS.
  std::string kdc;
};

struct KafkaSasl {
  // The SASL mechanism.
  std::string mechanism;
  // Holds the mechanism's credentials. Required, unless the workers log in as their service account.
  std::string secret_name;
  // Where the tokens of `OAUTHBEARER` come from.
  std::optional<OAuth> oauth;
  // For `AWS_MSK_IAM`, which also turns TLS on.
  std::optional<AwsIam> aws;
  // For `GSSAPI`.
  std::optional<Kerberos> kerberos;
};

struct Kafka {
  // The brokers to connect to first, as `host:port,host:port`. Required, unless a policy or the command line supplies
  // it.
  std::string bootstrap_servers;
  // The replication factor of the app's internal topics. Default: the broker's.
  std::optional<int> replication_factor;
  // Settings for the app's internal topics, such as `min.insync.replicas` and `max.message.bytes`. Settings that the
  // guarantees depend on are refused.
  std::map<std::string, std::string> topic_config;
  // The settings of `config` that apply to producers.
  std::map<std::string, std::string> producer_config;
  // The settings of `config` that apply to consumers. Some are in both.
  std::map<std::string, std::string> consumer_config;
  // The client that fetches and produces records. `auto` is the built-in one, unless the brokers are too old for it.
  DataClient data_client = DataClient::kAuto;
  // Connects over TLS. `tls: {}` trusts the system's certificate authorities.
  std::optional<KafkaTls> tls;
  // Authenticates with SASL.
  std::optional<KafkaSasl> sasl;
};

struct OnError {
  // `fail` stops the app and reports the flow, step, topic, partition and offset. `skip` drops the record and counts
  // it. `deadLetter` writes the record's original bytes to `topic`, with the same details in `error.*` headers.
  ErrorAction action = ErrorAction::kFail;
  // The dead-letter topic. Required with `deadLetter`, and refused with `skip`. With `action: fail`, it gets the
  // records that `millrace skip` passes over.
  std::string topic;
};

struct SchemaRegistry {
  // The address of a registry that serves Confluent's REST API. It may have a path.
  std::string url;
  // Holds any of: `username` and `password`; `clientId` and `clientSecret`; `ca.crt`; `tls.crt` and `tls.key`.
  std::string secret_name;
  // Logs in with a bearer token in place of a password.
  std::optional<OAuth> oauth;
};

struct Standby {
  // The standby replicas that each task always has.
  int min_replicas = 0;
  // The operator may add standby replicas, up to this number for each task, to meet `recoveryTarget`. Default:
  // `minReplicas`.
  int max_replicas = 0;
};

struct Resources {
  // What the scheduler reserves for a worker. A request may not exceed its limit.
  std::map<std::string, std::string> requests;
  // The most that a worker may use.
  std::map<std::string, std::string> limits;
};

struct Storage {
  // The size of each worker's state volume.
  std::string size = "10Gi";
  // Uses a PersistentVolumeClaim instead of an `emptyDir`. Default: `true` with `storageClassName`, otherwise `false`.
  bool persistent = false;
  // The storage class of the claim. It cannot be combined with `persistent: false`. Default: the cluster's.
  std::string storage_class_name;
};

struct PodTemplate {
  // Labels to add to each pod.
  std::map<std::string, std::string> labels;
  // Annotations to add to each pod.
  std::map<std::string, std::string> annotations;
  // The fields of `spec`, as a JSON object.
  std::string spec_json = "{}";
};

struct Autoscaling {
  // The fewest workers. With 0, an idle app is scaled to zero until input arrives.
  int min_replicas = 1;
  // The most workers.
  int max_replicas = 1;
  // The percentage of their time that workers should be busy.
  int target_utilization = 70;
  // The time within which a backlog should be processed.
  Millis catch_up_time_ms = 120'000;
  // The operator removes workers once fewer would have been enough for this long.
  Millis scale_in_after_ms = 300'000;
  // With `minReplicas: 0`, the app is scaled to zero once no input has arrived for this long.
  Millis sleep_after_ms = 300'000;
  // The operator only reports the number of workers that it would choose, and runs `replicas` workers.
  bool recommend_only = false;
};

struct Snapshots {
  // Where snapshots are stored: `s3://bucket/prefix`, `azure://container/prefix`, or `file:///folder` on a volume that
  // all workers share. The operator refuses `file:`.
  std::string url;
  // The address of an S3-compatible store. With `azure:` it is required, and is the storage account's. Default: AWS.
  std::string endpoint;
  // The bucket's region. Default: `AWS_REGION`, or else `us-east-1`.
  std::string region;
  // For the operator: holds the store's keys and, for a private CA, `ca.crt`.
  std::string secret_name;
  // Takes credentials from the node's metadata service.
  bool instance_metadata = false;
  // How many snapshots are kept for each task, besides those that were requested by name.
  int keep = 3;
  // A task whose state has changed gets a new snapshot when its last one is this old. The first snapshot is taken
  // within a minute, and unchanged state gets one a day.
  Millis interval_ms = 600'000;
  // The bytes per second that one worker may upload. Downloads are not limited.
  std::uint64_t bandwidth_bytes_per_second = 33'554'432;
};

struct Reprocess {
  // A name that this app has not used before. The operator remembers the last 16, and ignores a repeat.
  std::string id;
  // Where to start reading: `earliest`, or a record timestamp such as `2026-03-01T00:00:00Z`. Default: `earliest`.
  std::optional<Millis> from_ms;
  // In place of `from`: goes back to this savepoint of the app, with its state and offsets.
  std::string from_snapshot;
};

struct CloneFrom {
  // A savepoint of another app in this namespace.
  std::string snapshot;
};

struct StreamApp {
  // The manifest's path, for problems found later. Empty for an API object.
  std::string file;
  // From `metadata`.
  std::string name;
  // From `metadata`.
  std::string namespace_name = "default";
  // The name of the consumer group, and the prefix of every internal topic. Immutable: it cannot be changed, added or
  // removed once the StreamApp exists. Default: `<namespace>.<name>`.
  std::string application_id;
  // The Kafka cluster. The namespace's StreamAppPolicy may supply it.
  Kafka kafka;
  // The processing guarantee. With `atLeastOnce`, output is visible before the commit, and may be repeated after a
  // failure.
  Guarantee guarantee = Guarantee::kExactlyOnce;
  // What happens to a record that cannot be decoded, evaluated or produced.
  OnError on_error;
  // The flows that the app runs. Required, unless `image` is set.
  std::optional<Node> topology;
  // Values that expressions read as `params.NAME`. Each is any JSON value, or `{secretName, key}` for a Secret's key.
  std::map<std::string, Param> params;
  // An image whose program is built on the C++ library. The program provides either the whole topology, or the
  // processors for `process` steps. Default: Millrace's own.
  std::string image;
  // How often workers commit. A longer interval merges more updates to the same key, and delays results.
  Millis commit_interval_ms = 100;
  // How long a worker may miss heartbeats before its tasks move to other workers. Brokers refuse a value below their
  // `group.min.session.timeout.ms`, which is 6s by default.
  Millis session_timeout_ms = 6000;
  // Once a task has caught up and has had no input for this long, its stream time follows the wall clock, so that its
  // last windows close. Default: off.
  std::optional<Millis> idle_advance_ms;
  // The schema registry, for the formats `avro`, `protobuf` and `jsonSchema`.
  std::optional<SchemaRegistry> schema_registry;
  // The number of workers. `kubectl scale` sets it.
  int replicas = 1;
  // Stream threads per worker.
  int threads = 1;
  // Standby replicas: copies of each task's state on other workers, which make failover fast.
  Standby standby;
  // Stops all workers. Topics and offsets are kept.
  bool suspend = false;
  // The compute resources of each worker, as in a Pod. A worker sizes its caches and buffers from the memory limit.
  // Default: the operator's.
  Resources resources;
  // The volume on which each worker keeps its state. Lost state is restored from the changelogs.
  Storage storage;
  // The parts of the workers' pods that an app may set. Any other field is refused.
  PodTemplate pod_template;
  // The operator chooses the number of workers from the input rate and the lag, and ignores `replicas`. Default: off.
  std::optional<Autoscaling> autoscaling;
  // How long it may take to recover from the loss of a worker. The operator requests snapshots and adds standby
  // replicas to stay within it.
  std::optional<Millis> recovery_target_ms;
  // Keeps snapshots of state in an object store, so that a restore replays only the end of each changelog. Default:
  // off.
  std::optional<Snapshots> snapshots;
  // What happens when the StreamApp is deleted. `Retain` keeps its internal topics, offsets and snapshots, and `Delete`
  // removes them.
  DeletionPolicy deletion_policy = DeletionPolicy::kRetain;
  // For each new `id`, the operator stops the workers, deletes the app's state, and has the input read again.
  std::optional<Reprocess> reprocess;
  // Starts a new app with the state and offsets of another. It cannot be added once the StreamApp exists.
  std::optional<CloneFrom> clone_from;
  // The whole `spec`, as it was written.
  Node source;
};

}  // namespace millrace::spec
