#include "tests/fakes/manifest.h"

#include <stdexcept>

#include "worker/frontend/manifest/compile.h"

namespace millrace::fakes {

std::shared_ptr<const topology::Graph> compile_flows(const std::string& flows) {
  const std::string head = "apiVersion: millrace.dev/v1alpha1\nkind: StreamApp\nmetadata: {name: app}\nspec:\n";
  const std::string manifest = head + "  applicationId: " + kApplicationId + "\n  topology: " + flows;
  const spec::Parsed parsed = spec::parse_manifest(manifest, "app.yaml", {.needs_kafka = false});
  const topology::CompiledManifest compiled = topology::compile_manifest(parsed.app);
  for (const auto* problems : {&parsed.problems, &compiled.problems}) {
    if (!problems->empty()) throw std::invalid_argument(to_string(problems->front()));
  }
  return compiled.topology;
}

}  // namespace millrace::fakes
