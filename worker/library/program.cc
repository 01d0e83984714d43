#include <fmt/format.h>
#include <fmt/ranges.h>

#include "worker/cli/cli.h"
#include "worker/frontend/dsl/access.h"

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
  const auto build = [&define](topology::AppOptions options) {
    Topology topology;
    define(topology);
    return detail::Access::build(topology, std::move(options));
  };
  return cli::main(argc, argv, {.build = build});
}

int main(int argc, const char* const* argv, const Processors& processors) {
  return cli::main(argc, argv, {.processors = std::bind_front(registered, std::cref(processors))});
}

}  // namespace millrace
