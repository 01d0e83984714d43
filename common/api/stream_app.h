#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/node.h"
#include "common/api/problem.h"
#include "common/base/clock.h"

// The StreamApp resource, checked and with its defaults filled in. docs/manifest.md describes each field.
namespace millrace::spec {

inline constexpr std::string_view kApiVersion = "millrace.dev/v1alpha1";
inline constexpr std::string_view kKind = "StreamApp";
inline constexpr int kMaxThreads = 64;
inline constexpr int kMaxStandbys = 8;
// Whether a manifest, the scale subresource or the scaler's status gives the count.
inline constexpr int kMaxReplicas = 1000;

enum class Guarantee : std::uint8_t { kExactlyOnce, kAtLeastOnce };
enum class ErrorAction : std::uint8_t { kFail, kSkip, kDeadLetter };
enum class DeletionPolicy : std::uint8_t { kRetain, kDelete };

struct KafkaTls {
  std::string secret_name;
  std::string ca_secret_name;  // Its ca.crt is trusted in place of the one in `secret_name`.
};

struct KafkaSasl {
  std::string mechanism;
  std::string secret_name;
};

struct Kafka {
  std::string bootstrap_servers;                    // host:port,host:port. Empty only where ParseOptions allow it.
  std::optional<int> replication_factor;            // Of internal topics; by default the broker's.
  std::map<std::string, std::string> topic_config;  // Settings of internal topics.
  // librdkafka settings from the allow-list, sorted by the clients they apply to. Some stand in both.
  std::map<std::string, std::string> producer_config;
  std::map<std::string, std::string> consumer_config;
  std::optional<KafkaTls> tls;
  std::optional<KafkaSasl> sasl;
};

struct OnError {
  ErrorAction action = ErrorAction::kFail;
  std::string topic;  // With kDeadLetter only.
};

struct Standby {
  int min_replicas = 0;
  int max_replicas = 0;  // Never below min_replicas.
};

struct Autoscaling {
  int min_replicas = 1;
  int max_replicas = 1;
  int target_utilization = 70;  // Per cent.
  Millis catch_up_time_ms = 120'000;
  Millis scale_in_after_ms = 300'000;  // How long fewer workers must have been enough.
  Millis sleep_after_ms = 300'000;     // How long the inputs must have been silent, with min_replicas 0.
  bool recommend_only = false;
};

// The operator reprocesses the inputs once for each new `id`.
struct Reprocess {
  std::string id;                 // Legal in a topic name, and at most 63 bytes.
  std::optional<Millis> from_ms;  // A record timestamp. Empty for the start of the inputs.
};

struct Snapshots {
  std::string url;
  std::string endpoint;
  std::string secret_name;
  std::string region;
  bool instance_metadata = false;
  int keep = 3;
  Millis interval_ms = 600'000;
  std::uint64_t bandwidth_bytes_per_second = std::uint64_t{32} << 20U;  // Of one worker's uploads.
};

struct SchemaRegistry {
  std::string url;
  std::string secret_name;
};

// Kubernetes quantities as written, by resource: cpu, memory or ephemeral-storage.
struct Resources {
  std::map<std::string, std::string> requests;
  std::map<std::string, std::string> limits;
};

// Where a worker keeps its state: an emptyDir of this size or, when persistent, a volume claim.
struct Storage {
  std::string size = "10Gi";
  bool persistent = false;
  std::string storage_class_name;  // Only when persistent; empty for the cluster's default.
};

// What a user may set on the workers' pods. Labels and annotations under millrace.dev/ are refused.
struct PodTemplate {
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> annotations;
  // A JSON object of PodSpec fields, only from: nodeSelector, tolerations, affinity, topologySpreadConstraints,
  // priorityClassName, serviceAccountName, imagePullSecrets, terminationGracePeriodSeconds.
  std::string spec_json = "{}";
};

struct StreamApp {
  std::string file;  // For problems found later; empty for an API object.
  std::string name;
  std::string namespace_name = "default";
  std::string application_id;  // By default <namespace>.<name>. Legal in a topic name and as a file name.

  Kafka kafka;
  Guarantee guarantee = Guarantee::kExactlyOnce;
  OnError on_error;
  std::optional<Node> topology;  // The list of flows, which the manifest compiler checks. This or `image` is set.
  std::string image;
  Millis commit_interval_ms = 100;
  Millis session_timeout_ms = 6000;
  std::optional<Millis> idle_advance_ms;

  int replicas = 1;
  int threads = 1;
  Standby standby;
  std::optional<Millis> recovery_target_ms;
  std::optional<Snapshots> snapshots;
  bool suspend = false;
  Resources resources;
  Storage storage;
  PodTemplate pod_template;
  std::optional<Autoscaling> autoscaling;
  std::optional<Reprocess> reprocess;
  DeletionPolicy deletion_policy = DeletionPolicy::kRetain;

  std::optional<SchemaRegistry> schema_registry;

  Node source;  // The whole `spec` as written.
};

struct ParseOptions {
  bool needs_kafka = true;     // Whether spec.kafka.bootstrapServers must be there.
  bool needs_topology = true;  // Likewise spec.topology or spec.image; not so for a program that has its own.
};

struct Parsed {
  StreamApp app;  // Fit to run only when there are no problems; otherwise it holds what could be read.
  Problems problems;
};

// Reads the one StreamApp in a YAML or JSON text, passing over documents of other kinds. Bad input never throws.
Parsed parse_manifest(std::string_view text, const std::string& file, const ParseOptions& options = {});

// The same for a file; "-" is standard input. A file that cannot be read is a problem.
Parsed load_manifest(const std::string& file, const ParseOptions& options = {});

// The same for an object as the API server sends it. Its status and its other metadata are passed over.
Parsed parse_api_object(std::string_view json);

}  // namespace millrace::spec
