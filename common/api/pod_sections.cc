#include <algorithm>
#include <cctype>

#include "common/api/values.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace millrace::spec {
namespace {

constexpr std::size_t kMaxObjectName = 253;
constexpr std::size_t kMaxLabel = 63;
constexpr double kLeastSensibleBytes = 0x1p20;

bool has_alphanumeric_ends(std::string_view text) {
  return !text.empty() && std::isalnum(static_cast<unsigned char>(text.front())) != 0 &&
         std::isalnum(static_cast<unsigned char>(text.back())) != 0;
}

bool is_object_name(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return name.size() <= kMaxObjectName && has_alphanumeric_ends(name) && !has("..") && !has(".-") && !has("-.") &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string_view::npos;
}

bool is_label_text(std::string_view text) { return !name_fault(text, kMaxLabel) && has_alphanumeric_ends(text); }

bool is_label_key(std::string_view key) {
  const std::size_t slash = key.find('/');
  if (slash == std::string_view::npos) return is_label_text(key);
  return is_object_name(key.substr(0, slash)) && is_label_text(key.substr(slash + 1));
}

std::map<std::string, std::string> read_amounts(Reader& reader, const Node* node) {
  const Words resources = {"cpu", "memory", "ephemeral-storage"};
  const Node& map = reader.object(node, resources);
  std::map<std::string, std::string> amounts;
  for (const std::string_view resource : resources) {
    if (const auto text = read_quantity(reader, map.find(resource), resource != "cpu"))
      amounts.emplace(resource, *text);
  }
  return amounts;
}

void check_keys(Reader& reader, const Node* map) {
  for (const Node& entry : reader.entries(map)) {
    if (!is_label_key(entry.name)) {
      reader.report(entry, "is not a Kubernetes key",
                    "write name or example.com/name, with a name of up to 63 characters");
    } else if (entry.name.starts_with("millrace.dev/")) {
      reader.report(entry, "keys under millrace.dev/ belong to the operator", "use another prefix");
    } else if (entry.name.starts_with("container.apparmor.security.beta.kubernetes.io/")) {
      reader.report(entry, "could lift a worker's confinement", "remove it");
    }
  }
}

std::map<std::string, std::string> read_labels(Reader& reader, const Node* map) {
  check_keys(reader, map);
  for (const Node& entry : reader.entries(map)) {
    if (entry.text.empty() || is_label_text(entry.text)) continue;
    reader.report(entry, excerpt(entry.text) + " is not a label's value",
                  "use up to 63 letters, digits, '.', '_' and '-', with a letter or digit at each end");
  }
  return reader.text_map(map);
}

// Only what places a pod or names its account: nothing that runs a program, mounts a volume or grants a privilege.
// The API server checks the depths of affinity and spread constraints when the operator applies them.
std::string read_pod_spec(Reader& reader, const Node* node) {
  const Node& spec =
      reader.object(node, {"nodeSelector", "tolerations", "affinity", "topologySpreadConstraints", "priorityClassName",
                           "serviceAccountName", "imagePullSecrets", "terminationGracePeriodSeconds"});
  read_labels(reader, spec.find("nodeSelector"));
  for (const Node& toleration : reader.list(spec.find("tolerations"))) {
    reader.object(&toleration, {"key", "operator", "value", "effect", "tolerationSeconds"});
  }
  reader.object(spec.find("affinity"), {"nodeAffinity", "podAffinity", "podAntiAffinity"});
  for (const Node& constraint : reader.list(spec.find("topologySpreadConstraints"))) reader.entries(&constraint);
  read_object_name(reader, spec.find("priorityClassName"));
  read_object_name(reader, spec.find("serviceAccountName"));
  for (const Node& secret : reader.list(spec.find("imagePullSecrets"))) {
    read_object_name(reader, reader.required(reader.object(&secret, {"name"}), "name", "registry-login"));
  }
  reader.integer(spec.find("terminationGracePeriodSeconds"), 0, 86'400);
  if (spec.kind != Node::Kind::kMap) return "{}";

  // As elsewhere in a manifest, a null leaves the default, and a number may be quoted.
  Node plain = spec;
  std::erase_if(plain.children, [](const Node& field) { return field.kind == Node::Kind::kNull; });
  for (Node& field : plain.children) {
    if (field.name == "terminationGracePeriodSeconds") field.quoted = false;
  }
  return to_json(plain);
}

}  // namespace

std::optional<std::string> read_quantity(Reader& reader, const Node* node, bool of_bytes) {
  std::optional<std::string> text = reader.text(node);
  if (!text) return std::nullopt;
  const std::string example = of_bytes ? "write, for example, 256Mi or 10Gi" : "write, for example, 500m or 2";
  const std::optional<double> amount = parse_quantity(*text);
  if (!amount || !parse_bytes(*text)) {
    reader.report(*node, excerpt(*text) + " is not a quantity", example);
  } else if (of_bytes && *amount < kLeastSensibleBytes) {
    reader.report(*node, *text + " is less than 1Mi (a bare number is bytes, and m means thousandths)", example);
  } else {
    return text;
  }
  return std::nullopt;
}

std::string read_object_name(Reader& reader, const Node* node) {
  std::string name = reader.text(node).value_or("");
  if (name.empty() || is_object_name(name)) return name;
  reader.report(*node, excerpt(name) + " is not a Kubernetes name",
                "use lower-case letters, digits, '-' and '.', with a letter or digit at each end");
  return "";
}

Resources read_resources(Reader& reader, const Node* node) {
  const Node& map = reader.object(node, {"requests", "limits"});
  Resources resources{.requests = read_amounts(reader, map.find("requests")),
                      .limits = read_amounts(reader, map.find("limits"))};
  for (const auto& [resource, request] : resources.requests) {
    const auto limit = resources.limits.find(resource);
    if (limit == resources.limits.end() || parse_quantity(request) <= parse_quantity(limit->second)) continue;
    reader.report(*map.find("requests")->find(resource), request + " is above its limit of " + limit->second,
                  "lower the request, or raise the limit");
  }
  return resources;
}

Storage read_storage(Reader& reader, const Node* node) {
  const Node& map = reader.object(node, {"size", "persistent", "storageClassName"});
  Storage storage{.storage_class_name = read_object_name(reader, map.find("storageClassName"))};
  const bool has_class = !storage.storage_class_name.empty();
  storage.size = read_quantity(reader, map.find("size"), true).value_or(storage.size);
  storage.persistent = reader.boolean(map.find("persistent")).value_or(has_class);
  if (has_class && !storage.persistent) {
    reader.report(*map.find("storageClassName"), "needs a persistent volume",
                  "remove it, or remove `persistent: false`");
  }
  return storage;
}

PodTemplate read_pod_template(Reader& reader, const Node* node) {
  const Node& map = reader.object(node, {"metadata", "spec"});
  const Node& metadata = reader.object(map.find("metadata"), {"labels", "annotations"});
  check_keys(reader, metadata.find("annotations"));
  return {.labels = read_labels(reader, metadata.find("labels")),
          .annotations = reader.text_map(metadata.find("annotations")),
          .spec_json = read_pod_spec(reader, map.find("spec"))};
}

}  // namespace millrace::spec
