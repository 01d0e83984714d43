#include "worker/cli/commands/earlier_version.h"

#include <set>
#include <stdexcept>
#include <utility>

#include "worker/frontend/manifest/compile.h"
#include "worker/plan/call.h"
#include "worker/plan/traits.h"

namespace millrace::cli {
namespace {

// What a topology does that reaches beyond Kafka, or touches a secret.
std::set<std::string> privileges_of(const topology::Graph& graph) {
  std::set<std::string> uses;
  const auto add_secret_reads = [&uses](const topology::CelList& expressions) {
    for (const topology::Cel& cel : expressions) {
      if (cel.expression.reads_secret()) uses.insert("reads a secret in " + cel.expression.source());
    }
  };
  for (const topology::Node& node : graph.nodes()) {
    if (const auto* call = node.as<topology::steps::Call>()) {
      const topology::CallDefinition& asked = *call->definition;
      uses.insert("calls " + asked.url + " by " + asked.method +
                  (asked.secret_name.empty() ? "" : " as " + asked.secret_name));
      // That a secret may go to the service does not let it into a record, or go to another.
      for (const topology::Cel& cel : asked.request.cel()) {
        if (cel.expression.reads_secret())
          uses.insert("sends " + asked.url + " the secret in " + cel.expression.source());
      }
      add_secret_reads(asked.value.cel());
      continue;
    }
    add_secret_reads(topology::expressions_of(node.step));
  }
  for (const topology::GlobalSource& global : graph.for_workers().globals) {
    add_secret_reads(global.source.timestamp.cel());
  }
  return uses;
}

}  // namespace

std::shared_ptr<const topology::Graph> plan_earlier(const std::string& topology_json, const LoadedApp& present,
                                                    const Program& program, std::shared_ptr<serde::Registry> registry) {
  spec::StreamApp app = present.app;
  spec::Problems problems;
  app.topology = spec::parse_json(topology_json, problems);
  app.idle_advance_ms.reset();  // Inputs that are held are not silent.
  if (!problems.empty()) throw std::invalid_argument("its recorded topology is damaged");
  const topology::CompiledManifest compiled =
      topology::compile_manifest(app, program.processors, std::move(registry), /*on_broker=*/true);
  if (!compiled.topology) throw std::invalid_argument("under the new manifest, " + compiled.problems.front().message);
  if (compiled.needs_image) throw std::invalid_argument(compiled.needs_image->message);
  // The text comes from the control topic, and writing there must give nobody this worker's secrets or network.
  const std::set<std::string> granted = privileges_of(*present.graph);
  for (const std::string& use : privileges_of(*compiled.topology)) {
    if (!granted.contains(use)) throw std::invalid_argument("it " + use + ", which the new manifest does not");
  }
  return compiled.topology;
}

}  // namespace millrace::cli
