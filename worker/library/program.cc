#include <fmt/format.h>
#include <fmt/ranges.h>

#include "worker/cli/cli.h"
#include "worker/expr/cel/params.h"
#include "worker/frontend/dsl/access.h"
#include "worker/frontend/dsl/schemas.h"

namespace millrace {
namespace {

topology::UserStep registered(const Processors& processors, const topology::Origin& at, const std::string& name,
                              const std::vector<std::string>& stores, std::string_view config) {
  std::vector<std::string_view> known;
  for (const detail::Registration& registration : detail::Access::registrations(processors)) {
    known.emplace_back(registration.name);
    if (registration.name != name) continue;
    ProcessorOptions options = registration.options;
    options.reads.insert(options.reads.end(), stores.begin(), stores.end());
    return detail::user_step(at, registration.configure(Json{std::string(config)}), options, true);
  }
  throw topology::BuildError(at, fmt::format("this program has no processor {:?}", name),
                             known.empty() ? "register it" : fmt::format("use one of {}", fmt::join(known, ", ")));
}

}  // namespace

int main(int argc, const char* const* argv, const std::function<void(Topology&)>& define) {
  // A worker asks again once it has its registry. `define` is called twice only if that matters.
  std::shared_ptr<const topology::Graph> without_schemas;
  const auto build = [&](topology::AppOptions options, std::shared_ptr<serde::Registry> registry, bool on_broker) {
    if (without_schemas) return without_schemas;
    Topology topology;
    detail::Access::schemas(topology) = {std::move(registry), on_broker};
    detail::Access::params(topology) = *options.params;
    define(topology);
    std::shared_ptr<const topology::Graph> graph = detail::Access::build(topology, std::move(options));
    if (!detail::Access::schemas(topology).is_used) without_schemas = graph;
    return graph;
  };
  return cli::main(argc, argv, {.build = build});
}

int main(int argc, const char* const* argv, const Processors& processors) {
  return cli::main(argc, argv, {.processors = std::bind_front(registered, std::cref(processors))});
}

}  // namespace millrace
