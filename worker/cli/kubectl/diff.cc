#include "worker/cli/kubectl/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "worker/cli/commands/diff.h"
#include "worker/cli/kubectl/resources.h"
#include "worker/frontend/manifest/compile.h"

namespace millrace::cli::kubectl {
namespace {

LoadedApp compiled(spec::StreamApp app) {
  if (!app.image.empty()) {
    throw std::runtime_error(
        "the app's topology is in spec.image. Run `diff` of the new image's program, on what a "
        "worker answers at /v1/status");
  }
  topology::CompiledManifest manifest = topology::compile_manifest(app);
  if (!manifest.topology) throw InvalidManifest(manifest.problems);
  return {.app = std::move(app), .graph = std::move(manifest.topology)};
}

// The StreamApp's own spec may be one that was refused, so the workers' ConfigMap is asked.
spec::StreamApp running_version(const Kubectl& kubectl, const App& app) {
  const std::string name = kube::text_at(app.object, "metadata.name");
  if (app.status.version.empty()) throw std::runtime_error(name + " has no version yet, so any manifest may follow");
  const std::string config_map = fmt::format("{}-{}", name, app.status.version);
  const spec::Parsed parsed = spec::parse_manifest(
      kubectl.run({"get", "configmap", config_map, R"(--output=go-template={{index .data "app.yaml"}})"}), config_map);
  if (!parsed.problems.empty()) throw InvalidManifest(parsed.problems);
  return parsed.app;
}

}  // namespace

void diff(const std::string& file, ClusterFlags cluster) {
  spec::StreamApp next = load_app(file, {}).app;
  if (cluster.namespace_name.empty() && next.namespace_name != "default") cluster.namespace_name = next.namespace_name;
  const Kubectl kubectl(std::move(cluster));
  const App app(Json::parse(kubectl.run({"get", "streamapps.millrace.dev/" + next.name, "--output=json"})));
  spec::StreamApp running = running_version(kubectl, app);
  // What the cluster would fill in.
  if (next.source.find("applicationId") == nullptr) next.application_id = running.application_id;
  if (next.source.find("onError") == nullptr && kube::at(app.object, "spec.onError").is_null())
    next.on_error = running.on_error;
  if (next.kafka.bootstrap_servers.empty()) next.kafka = running.kafka;
  const bool reprocesses =
      next.reprocess && std::ranges::count(app.status.rollout.reprocessed, next.reprocess->id) == 0;
  print_diff(compiled(std::move(running)), compiled(std::move(next)), reprocesses);
}

}  // namespace millrace::cli::kubectl
