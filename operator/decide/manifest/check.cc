#include "operator/decide/manifest/check.h"

#include <algorithm>
#include <array>

#include "common/api/stream_app.h"
#include "operator/model/encoding.h"

namespace millrace::op {
namespace {

constexpr std::array kSizeFields = {"replicas", "suspend", "autoscaling", "recoveryTarget"};

// The name is also a Service's. With a hash added, it must fit in a label that the StatefulSet puts on its pods.
bool suits_children(const std::string& name) {
  constexpr std::size_t kMaxLength = 52;
  return !name.empty() && name.size() <= kMaxLength && name.front() >= 'a' && name.find('.') == std::string::npos;
}

std::string manifest_of(const Json& object) {
  Json spec = at(object, "spec");
  for (const char* field : kSizeFields) spec.erase(field);
  spec.erase("reprocess");
  spec.erase("cloneFrom");
  spec.erase("deletionPolicy");
  return to_text(
      {{"apiVersion", spec::kApiVersion},
       {"kind", spec::kKind},
       {"metadata", {{"name", at(object, "metadata.name")}, {"namespace", at(object, "metadata.namespace")}}},
       {"spec", spec}});
}

}  // namespace

CheckedApp check_app(const Json& object, InspectTopology inspect) {
  auto [app, problems] = spec::parse_api_object(to_text(object));
  TopologyFacts topology;
  if (problems.empty()) {
    topology = inspect(app);
    problems = topology.problems;
  }
  if (!suits_children(text_at(object, "metadata.name"))) {
    problems.push_back({.field = "metadata.name",
                        .message = "cannot name the app's Service and pods",
                        .remedy = "use at most 52 letters, digits and hyphens, starting with a letter"});
  }
  if (app.snapshots && app.snapshots->url.starts_with("file:")) {
    problems.push_back({.field = "spec.snapshots.url",
                        .message = "names a folder, but the operator gives workers no volume to share",
                        .remedy = "use s3://bucket/prefix"});
  }
  if (!problems.empty()) return {.problems = spec::to_string(problems)};

  const std::string manifest = manifest_of(object);
  // The tasks of a program of the user's own are hidden in its image. Its workers say when they differ.
  const bool hidden = !app.image.empty();
  const Json tasks = hidden ? Json() : topology.tasks;
  const std::string layout = short_hash(to_text(Json::array({tasks, app.application_id, app.kafka.bootstrap_servers})));
  Version version{.app = std::move(app), .manifest = manifest, .id = short_hash(manifest), .layout = layout};
  if (!hidden) version.description = std::move(topology.description);
  return {.version = std::move(version)};
}

std::optional<Version> earlier_version(Json manifest, const Json& object, InspectTopology inspect) {
  if (!at(manifest, "spec").is_object()) return std::nullopt;
  // A tenant can write the ConfigMap, and the namespace says whose service account the operator may log in as.
  for (const char* field : {"metadata.name", "metadata.namespace"}) {
    if (at(manifest, field) != at(object, field)) return std::nullopt;
  }
  Json sized = manifest;
  for (const char* field : kSizeFields) {
    if (const Json& value = at(at(object, "spec"), field); !value.is_null()) sized["spec"][field] = value;
  }
  if (std::optional<Version> version = check_app(sized, inspect).version) return version;

  std::optional<Version> version = check_app(manifest, inspect).version;
  if (!version) return std::nullopt;
  version->holds_count = !at(object, "spec.autoscaling").is_null();
  if (version->holds_count) version->app.autoscaling.emplace();
  version->app.replicas = static_cast<int>(
      std::clamp<std::int64_t>(integer_at(object, "spec.replicas").value_or(1), 0, spec::kMaxReplicas));
  version->app.suspend = at(object, "spec.suspend") == true;
  return version;
}

}  // namespace millrace::op
