#include "common/api/stream_app.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "common/api/reader.h"
#include "common/api/values.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace millrace::spec {
namespace {

constexpr std::size_t kMaxApplicationId = 180;  // Leaves room for the rest of an internal topic's name.

void check_duplicates(Reader& reader, const Node& node) {
  std::map<std::string_view, int> first_lines;
  for (const Node& child : node.children) {
    check_duplicates(reader, child);
    if (node.kind != Node::Kind::kMap) continue;
    const auto [first, is_new] = first_lines.emplace(child.name, child.line);
    if (is_new) continue;
    reader.report(child,
                  "is given twice" + (first->second > 0 ? ", first on line " + std::to_string(first->second) : ""),
                  "remove one, or start a new list item with \"- \"");
  }
}

OnError read_on_error(Reader& reader, const Node* node) {
  const Node& map = reader.object(node, {"action", "topic"});
  const auto action = reader.choice<ErrorAction>(map.find("action"), {"fail", "skip", "deadLetter"});
  if (action == ErrorAction::kDeadLetter) {
    const std::optional<std::string> topic = reader.topic(reader.required(map, "topic", "dead-letters"));
    return topic ? OnError{.action = *action, .topic = *topic} : OnError();
  }
  if (is_set(map.find("topic")) && (action || !is_set(map.find("action")))) {
    reader.report(*map.find("topic"), "only dead letters go to a topic",
                  "write `action: deadLetter`, or remove the topic");
  }
  return {.action = action.value_or(ErrorAction::kFail)};
}

Standby read_standby(Reader& reader, const Node* node) {
  const Node& map = reader.object(node, {"minReplicas", "maxReplicas"});
  const int min = reader.integer(map.find("minReplicas"), 0, kMaxStandbys).value_or(0);
  return {.min_replicas = min,
          .max_replicas = reader.integer(map.find("maxReplicas"), min, kMaxStandbys).value_or(min)};
}

std::optional<Autoscaling> read_autoscaling(Reader& reader, const Node* node) {
  if (!is_set(node)) return std::nullopt;
  const Node& map = reader.object(node, {"minReplicas", "maxReplicas", "targetUtilization", "catchUpTime",
                                         "scaleInAfter", "sleepAfter", "recommendOnly"});
  Autoscaling scaling;
  scaling.min_replicas = reader.integer(map.find("minReplicas"), 0, kMaxReplicas).value_or(scaling.min_replicas);
  const int least = std::max(scaling.min_replicas, 1);
  scaling.max_replicas = reader.integer(reader.required(map, "maxReplicas", "8"), least, kMaxReplicas).value_or(least);
  scaling.target_utilization =
      reader.integer(map.find("targetUtilization"), 1, 100).value_or(scaling.target_utilization);
  scaling.catch_up_time_ms = reader.duration(map.find("catchUpTime"), 1000).value_or(scaling.catch_up_time_ms);
  scaling.scale_in_after_ms = reader.duration(map.find("scaleInAfter"), 1000).value_or(scaling.scale_in_after_ms);
  scaling.sleep_after_ms = reader.duration(map.find("sleepAfter"), 1000).value_or(scaling.sleep_after_ms);
  scaling.recommend_only = reader.boolean(map.find("recommendOnly")).value_or(scaling.recommend_only);
  return scaling;
}

std::optional<Reprocess> read_reprocess(Reader& reader, const Node* node) {
  constexpr std::size_t kMaxId = 63;
  if (!is_set(node)) return std::nullopt;
  const Node& map = reader.object(node, {"id", "from"});
  Reprocess reprocess{.id = reader.name(reader.required(map, "id", "after-the-tax-fix"), kMaxId).value_or("")};
  const std::optional<std::string> from = reader.text(map.find("from"));
  if (!from || *from == "earliest") return reprocess;
  reprocess.from_ms = parse_time(*from);
  if (!reprocess.from_ms) {
    reader.report(*map.find("from"), excerpt(*from) + " is not a time with a zone",
                  "write `earliest`, or a time such as 2026-03-01T00:00:00Z");
  }
  return reprocess;
}

// The text is never shown: it may hold a password.
std::string read_url(Reader& reader, const Node* node, const Words& schemes) {
  std::string url = reader.text(node).value_or("");
  const auto fits = [&](std::string_view scheme) { return url.starts_with(scheme) && url.size() > scheme.size(); };
  const bool plain = url.find_first_of("@ ") == std::string::npos && printable(url) == url;
  if (url.empty() || (plain && std::any_of(schemes.begin(), schemes.end(), fits))) return url;
  reader.report(*node, "is not a usable URL",
                "give it no spaces or credentials, and start it with one of: " + comma_separated(schemes));
  return "";
}

std::optional<Snapshots> read_snapshots(Reader& reader, const Node* node) {
  if (!is_set(node)) return std::nullopt;
  const Node& map = reader.object(
      node, {"url", "endpoint", "region", "secretName", "instanceMetadata", "keep", "interval", "bandwidth"});
  Snapshots snapshots{.url = read_url(reader, reader.required(map, "url", "s3://bucket/prefix"), {"s3://", "file:///"}),
                      .endpoint = read_url(reader, map.find("endpoint"), {"https://", "http://"}),
                      .secret_name = read_object_name(reader, map.find("secretName")),
                      .region = read_object_name(reader, map.find("region")),
                      .instance_metadata = reader.boolean(map.find("instanceMetadata")).value_or(false)};
  snapshots.keep = reader.integer(map.find("keep"), 1, 1000).value_or(snapshots.keep);
  snapshots.interval_ms = reader.duration(map.find("interval"), 1000).value_or(snapshots.interval_ms);
  if (const auto bandwidth = parse_bytes(read_quantity(reader, map.find("bandwidth"), true).value_or(""))) {
    snapshots.bandwidth_bytes_per_second = static_cast<std::uint64_t>(*bandwidth);
  }
  return snapshots;
}

std::optional<SchemaRegistry> read_schema_registry(Reader& reader, const Node* node) {
  if (!is_set(node)) return std::nullopt;
  const Node& map = reader.object(node, {"url", "secretName"});
  return SchemaRegistry{
      .url = read_url(reader, reader.required(map, "url", "http://registry:8081"), {"https://", "http://"}),
      .secret_name = read_object_name(reader, map.find("secretName"))};
}

void read_program(Reader& reader, const Node& spec, const ParseOptions& options, StreamApp& app) {
  if (is_set(spec.find("image"))) {
    app.image = reader.text(spec.find("image")).value_or("");
    if (app.image.find(' ') != std::string::npos || printable(app.image) != app.image) {
      reader.report(*spec.find("image"), "is not an image's name", "write registry/name:tag, with no spaces");
    }
  } else if (options.needs_topology) {
    reader.required(spec, "topology", "[{name: copy, stream: {topic: in}, steps: [{to: {topic: out}}]}]");
  }
  if (is_set(spec.find("topology"))) app.topology = *spec.find("topology");
}

void read_processing(Reader& reader, const Node& spec, StreamApp& app) {
  app.guarantee =
      reader.choice<Guarantee>(spec.find("guarantee"), {"exactlyOnce", "atLeastOnce"}).value_or(app.guarantee);
  app.on_error = read_on_error(reader, spec.find("onError"));
  app.commit_interval_ms = reader.duration(spec.find("commitInterval"), 1, 60'000).value_or(app.commit_interval_ms);
  app.session_timeout_ms = reader.duration(spec.find("sessionTimeout"), 1000, 300'000).value_or(app.session_timeout_ms);
  app.idle_advance_ms = reader.duration(spec.find("idleAdvance"), 1);
  app.schema_registry = read_schema_registry(reader, spec.find("schemaRegistry"));
}

void read_deployment(Reader& reader, const Node& spec, StreamApp& app) {
  app.replicas = reader.integer(spec.find("replicas"), 0, kMaxReplicas).value_or(app.replicas);
  app.threads = reader.integer(spec.find("threads"), 1, kMaxThreads).value_or(app.threads);
  app.standby = read_standby(reader, spec.find("standby"));
  app.suspend = reader.boolean(spec.find("suspend")).value_or(app.suspend);
  app.resources = read_resources(reader, spec.find("resources"));
  app.storage = read_storage(reader, spec.find("storage"));
  app.pod_template = read_pod_template(reader, spec.find("podTemplate"));
  app.autoscaling = read_autoscaling(reader, spec.find("autoscaling"));
  app.reprocess = read_reprocess(reader, spec.find("reprocess"));
  app.recovery_target_ms = reader.duration(spec.find("recoveryTarget"), 1000);
  app.snapshots = read_snapshots(reader, spec.find("snapshots"));
  app.deletion_policy =
      reader.choice<DeletionPolicy>(spec.find("deletionPolicy"), {"Retain", "Delete"}).value_or(app.deletion_policy);
}

void require_brokers(Reader& reader, const Node& spec) {
  const Node absent{.path = spec.path + ".kafka", .line = spec.line};
  const Node* kafka = spec.find("kafka");
  if (spec.kind == Node::Kind::kMap)
    reader.required(kafka != nullptr ? *kafka : absent, "bootstrapServers", "kafka:9092");
}

void read_spec(Reader& reader, const Node& spec, const ParseOptions& options, StreamApp& app) {
  reader.object(&spec,
                {"applicationId",  "kafka",          "guarantee",      "onError",        "topology",    "image",
                 "commitInterval", "sessionTimeout", "idleAdvance",    "schemaRegistry", "replicas",    "threads",
                 "standby",        "suspend",        "resources",      "storage",        "podTemplate", "autoscaling",
                 "recoveryTarget", "snapshots",      "deletionPolicy", "reprocess"});
  app.source = spec;
  app.application_id =
      reader.name(spec.find("applicationId"), kMaxApplicationId).value_or(app.namespace_name + "." + app.name);
  if (app.application_id.size() > kMaxApplicationId) {
    reader.report(spec, "<namespace>.<name> is too long for an application id", "set a shorter spec.applicationId");
  }
  app.kafka = read_kafka(reader, spec.find("kafka"));
  if (options.needs_kafka) require_brokers(reader, spec);
  read_program(reader, spec, options, app);
  read_processing(reader, spec, app);
  read_deployment(reader, spec, app);
}

// A misspelt `namespace` would change the application id, so what a person wrote is checked.
void check_envelope(Reader& reader, const Node& root) {
  check_duplicates(reader, root);
  reader.object(&root, {"apiVersion", "kind", "metadata", "spec", "status"});
  reader.choice<int>(reader.required(root, "apiVersion", kApiVersion), {kApiVersion});
  reader.choice<int>(reader.required(root, "kind", kKind), {kKind});
  reader.object(root.find("metadata"),
                {"name", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "generateName", "uid",
                 "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
                 "deletionGracePeriodSeconds", "managedFields", "selfLink"});
}

void read_app(Reader& reader, const Node& root, const ParseOptions& options, StreamApp& app) {
  if (const Node* metadata = reader.required(root, "metadata", "{name: my-app}")) {
    reader.entries(metadata);
    app.name = read_object_name(reader, reader.required(*metadata, "name", "my-app"));
    const std::string namespace_name = read_object_name(reader, metadata->find("namespace"));
    if (!namespace_name.empty()) app.namespace_name = namespace_name;
  }
  if (const Node* spec = reader.required(root, "spec", "{topology: [...]}")) read_spec(reader, *spec, options, app);
}

bool has_kind(const Node& document, std::string_view kind) {
  return document.find("kind") != nullptr && document.find("kind")->text == kind;
}

// The document to read as a StreamApp. A lone one is taken whatever its kind, so that its errors are precise.
const Node* choose_document(Reader& reader, const std::vector<Node>& documents) {
  std::vector<const Node*> objects;
  for (const Node& document : documents) {
    const bool is_list = has_kind(document, "List") || has_kind(document, "StreamAppList");
    for (const Node& item : is_list ? reader.list(document.find("items")) : std::span(&document, 1))
      objects.push_back(&item);
  }
  const auto is_foreign = [](const Node* object) {
    const Node* version = object->find("apiVersion");
    return !has_kind(*object, kKind) && (version == nullptr || !version->text.starts_with("millrace.dev/"));
  };
  const bool lone = objects.size() == 1 && (objects.front()->find("kind") == nullptr || !is_foreign(objects.front()));
  if (lone && objects.front()->kind == Node::Kind::kMap) return objects.front();
  std::erase_if(objects, [](const Node* object) { return !has_kind(*object, kKind); });
  if (objects.size() == 1) return objects.front();
  if (objects.empty()) {
    reader.report({.line = 1}, "holds no StreamApp",
                  "start it with `apiVersion: millrace.dev/v1alpha1` and `kind: StreamApp`");
  } else {
    reader.report(*objects[1], "this is a second StreamApp", "give each app a file of its own");
  }
  return nullptr;
}

// Reads one byte beyond the limit, so that the parser can tell.
std::optional<std::string> read_start(std::FILE* file) {
  std::string text(kMaxManifestBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file));
  return std::ferror(file) == 0 ? std::optional(std::move(text)) : std::nullopt;
}

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

}  // namespace

Parsed parse_manifest(std::string_view text, const std::string& file, const ParseOptions& options) {
  Parsed parsed{.app = {.file = file}};
  const std::vector<Node> documents = parse_yaml(text, parsed.problems);
  for (Problem& problem : parsed.problems) problem.file = file;
  if (!parsed.problems.empty()) return parsed;
  Reader reader(file, parsed.problems);
  if (const Node* root = choose_document(reader, documents)) {
    check_envelope(reader, *root);
    read_app(reader, *root, options, parsed.app);
  }
  sort_by_line(parsed.problems);
  return parsed;
}

Parsed load_manifest(const std::string& file, const ParseOptions& options) {
  const bool is_stdin = file == "-";
  const std::unique_ptr<std::FILE, CloseFile> opened(is_stdin ? nullptr : std::fopen(file.c_str(), "rb"));
  std::FILE* source = is_stdin ? stdin : opened.get();
  const std::optional<std::string> text = source == nullptr ? std::nullopt : read_start(source);
  if (text) return parse_manifest(*text, is_stdin ? "<stdin>" : file, options);
  return {.problems = {{.file = file,
                        .message = "cannot be read: " + std::generic_category().message(errno),
                        .remedy = "give the path of a StreamApp manifest"}}};
}

Parsed parse_api_object(std::string_view json) {
  Parsed parsed;
  const Node root = parse_json(json, parsed.problems);
  if (!parsed.problems.empty()) return parsed;
  Reader reader("", parsed.problems);
  reader.entries(&root);
  read_app(reader, root, {}, parsed.app);
  return parsed;
}

}  // namespace millrace::spec
