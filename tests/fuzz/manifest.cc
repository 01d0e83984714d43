// An input is a manifest's file. It is read as `millrace describe` reads it, and as the operator reads an API object.
#include "common/api/reader.h"
#include "common/base/text.h"
#include "tests/fuzz/target.h"
#include "worker/frontend/manifest/compile.h"

namespace millrace::fuzz {
namespace {

void check_problems(const spec::Problems& problems) {
  require(problems.size() <= spec::kMaxProblems, "problems are limited");
  for (const spec::Problem& problem : problems) {
    require(!problem.message.empty() && !problem.remedy.empty(), "a problem has a message and a remedy");
    const std::string shown = to_string(problem);
    require(spec::printable(shown) == shown, "a problem is one line of text");
  }
}

void check_name(std::string_view name) {
  require(!spec::name_fault(name, spec::kMaxTopicLength), "a name that becomes a topic or a path is plain");
}

void check_names(const topology::Layout& layout) {
  for (const topology::Subtopology& part : layout.subtopologies) {
    check_name(part.name);
    for (const topology::InputTopic& input : part.inputs) check_name(input.topic);
    for (const std::string& output : part.outputs) check_name(output);
    for (const state::StoreDefinition& store : part.stores) check_name(store.name);
  }
  for (const topology::GlobalTable& table : layout.global_tables) {
    check_name(table.topic);
    check_name(table.store.name);
  }
}

void compile(const spec::Parsed& parsed) {
  const topology::CompiledManifest compiled = topology::compile_manifest(parsed.app);
  check_problems(parsed.problems);
  check_problems(compiled.problems);
  if (!parsed.problems.empty() || !compiled.problems.empty()) return;
  check_name(parsed.app.application_id);
  require(compiled.topology != nullptr || !parsed.app.image.empty(), "a valid app has a topology or an image");
  if (!compiled.topology) return;
  check_names(compiled.topology->layout());
  require(!describe_text(*compiled.topology).empty() && !describe_mermaid(*compiled.topology).empty(),
          "a valid app can be described");
}

}  // namespace
}  // namespace millrace::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input = millrace::fuzz::text_of(data, size);
  millrace::fuzz::compile(millrace::spec::parse_manifest(input, "app.yaml", {.needs_kafka = false}));
  millrace::fuzz::compile(millrace::spec::parse_api_object(input));
  return 0;
}
