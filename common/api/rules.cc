#include "common/api/rules.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "common/api/spec_reader.h"
#include "common/api/values.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace millrace::spec {

std::string default_application_id(const StreamApp& app) { return app.namespace_name + "." + app.name; }

bool has_storage_class(const Storage& storage) { return !storage.storage_class_name.empty(); }

void check_application_id(Reader& reader, const Node& spec, const StreamApp& app) {
  // Only the default can be too long here: an id that is written out has been checked as a name.
  if (std::cmp_less_equal(app.application_id.size(), kMaxApplicationId)) return;
  reader.report(spec, "<namespace>.<name> is too long for an application id", "set a shorter spec.applicationId");
}

void require_brokers(Reader& reader, const Node& spec, const StreamApp& /*app*/) {
  if (spec.kind != Node::Kind::kMap) return;
  const Node absent{.path = spec.path + ".kafka", .line = spec.line};
  const Node* kafka = spec.find("kafka");
  reader.required(kafka != nullptr ? *kafka : absent, "bootstrapServers", "kafka:9092");
}

void require_topology_or_image(Reader& reader, const Node& spec, const StreamApp& /*app*/) {
  if (is_set(spec.find("image"))) return;
  reader.required(spec, "topology", "[{name: copy, stream: {topic: in}, steps: [{to: {topic: out}}]}]");
}

void check_requests_within_limits(Reader& reader, const Node& map, const Resources& resources) {
  for (const auto& [resource, request] : resources.requests) {
    const auto limit = resources.limits.find(resource);
    if (limit == resources.limits.end() || parse_quantity(request) <= parse_quantity(limit->second)) continue;
    reader.report(*map.find("requests")->find(resource), request + " is above its limit of " + limit->second,
                  "lower the request, or raise the limit");
  }
}

void check_one_start(Reader& reader, const Node& map, const Reprocess& reprocess) {
  if (reprocess.from_snapshot.empty() || !is_set(map.find("from"))) return;
  reader.report(*map.find("from"), "cannot go with fromSnapshot, which has its own offsets", "remove one of the two");
}

void check_savepoint_store(Reader& reader, const Node& spec, const StreamApp& app) {
  if (is_set(spec.find("snapshots"))) return;
  const auto report = [&](const Node& field) {
    reader.report(field, "needs the object store that holds the savepoint",
                  "add spec.snapshots, with the url that it was taken under");
  };
  if (app.reprocess && !app.reprocess->from_snapshot.empty()) report(*spec.find("reprocess")->find("fromSnapshot"));
  if (app.clone_from) report(*spec.find("cloneFrom"));
}

void check_storage_class(Reader& reader, const Node& map, const Storage& storage) {
  if (!has_storage_class(storage) || storage.persistent) return;
  reader.report(*map.find("storageClassName"), "needs a persistent volume", "remove it, or remove `persistent: false`");
}

void check_annotation_keys(Reader& reader, const Node& metadata, const PodTemplate& /*pod*/) {
  check_metadata_keys(reader, metadata.find("annotations"));
}

void read_client_settings(Reader& reader, const Node& map, Kafka& kafka) {
  const std::vector<ClientSetting>& allowed = client_settings();
  Words names;
  for (const ClientSetting& setting : allowed) names.push_back(setting.name);
  for (const Node& entry : reader.entries(map.find("config"))) {
    const auto setting = std::ranges::find(allowed, entry.name, &ClientSetting::name);
    if (setting == allowed.end()) {
      // The value is not shown: it may be a password.
      reader.report(entry, "is not a setting that a manifest may change", offer(entry.name, names, "allowed settings"));
      continue;
    }
    const std::optional<std::string> value = read_client_setting(reader, entry, *setting);
    if (!value) continue;
    if (setting->clients != Clients::kConsumers) kafka.producer_config[entry.name] = *value;
    if (setting->clients != Clients::kProducers) kafka.consumer_config[entry.name] = *value;
  }
}

void read_dead_letter_topic(Reader& reader, const Node& map, OnError& on_error) {
  const Node* action = map.find("action");
  const Node* topic = map.find("topic");
  // Without an action, whoever names a topic more likely expects dead letters than a stop.
  const bool keeps_skipped = is_set(topic) && is_set(action) && action->text == "fail";
  if (on_error.action == ErrorAction::kDeadLetter || keeps_skipped) {
    const std::optional<std::string> name = reader.topic(reader.required(map, "topic", "dead-letters"));
    // The topology is compiled even when there are problems, and must not get dead letters without a topic.
    on_error = name ? OnError{.action = on_error.action, .topic = *name} : OnError();
    return;
  }
  // An action that is not valid may be a misspelt `deadLetter`, and then the topic is not at fault.
  if (!is_set(topic) || (is_set(action) && !read_error_action(reader, action))) return;
  reader.report(*topic, "only dead letters go to a topic", "write `action: deadLetter`, or remove the topic");
}

void keep_pod_spec(Reader& /*reader*/, const Node& spec, PodTemplate& pod) {
  if (spec.kind != Node::Kind::kMap) return;
  // As elsewhere in a manifest, a null leaves the default, and a number may be quoted.
  Node plain = spec;
  std::erase_if(plain.children, [](const Node& field) { return field.kind == Node::Kind::kNull; });
  for (Node& field : plain.children) {
    if (field.name == "terminationGracePeriodSeconds") field.quoted = false;
  }
  pod.spec_json = to_json(plain);
}

}  // namespace millrace::spec
