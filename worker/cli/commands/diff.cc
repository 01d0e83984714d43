#include "worker/cli/commands/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <system_error>

#include "common/api/compatibility.h"
#include "common/base/stored_json.h"
#include "worker/plan/graph.h"
#include "worker/plan/topology_description.h"

namespace millrace::cli {
namespace {

using Outcome = api::StoreChange::Outcome;

// Empty unless the file holds a worker's status.
std::optional<api::TopologyDescription> description_in(const std::string& file) {
  constexpr std::size_t kMaxBytes = std::size_t{16} << 20U;
  constexpr int kMaxDepth = 16;
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(file, error);
  if (error || size > kMaxBytes) return std::nullopt;
  std::string text(size, '\0');
  std::ifstream(file).read(text.data(), std::ssize(text));
  try {
    text = parse_stored_json(text, kMaxDepth).at("outline").dump();
  } catch (const StoredJson::exception&) {
    return std::nullopt;
  }
  if (auto description = api::parse_description(text)) return description;
  throw UsageError(file + ": its `outline` is damaged, or from a newer Millrace");
}

void print_stores(const api::Change& change) {
  constexpr std::array<std::string_view, 5> kWords = {"kept", "filled", "starts empty", "removed", "refused"};
  std::size_t width = std::string_view("STORE").size();
  for (const auto& [name, store] : change.stores) width = std::max(width, name.size());
  print_line(change.stores.empty() ? "The app has no stores." : fmt::format("{:{}}  STATE", "STORE", width));
  for (const auto& [name, store] : change.stores) {
    print_line(fmt::format("{:{}}  {}{}{}", name, width, kWords.at(static_cast<std::size_t>(store.outcome)),
                           store.why.empty() ? "" : ": ", store.why));
  }
}

// `operator_stops` is the operator's own reason to stop all workers, or empty.
void print_change(const api::Change& change, const std::string& operator_stops) {
  print_stores(change);
  print("\n");
  for (const auto& [topic, why] : change.refused_topics) print_line("Refused: " + why + ".");
  if (change.refusal()) throw std::runtime_error("the change would be refused, and the old version would keep running");
  for (const auto& [topic, why] : change.emptied_topics) {
    print_line(fmt::format("The old version first empties topic {}, since {}.", topic, why));
  }
  if (change.why_all_stop) {
    print_line(fmt::format("All workers stop before the new ones start, since {}.", *change.why_all_stop));
  } else if (!operator_stops.empty()) {
    print_line(fmt::format("All workers stop under the operator, since {}. Other workers may roll.", operator_stops));
  } else {
    print_line("Workers roll, one at a time.");
  }
}

std::string why_operator_stops_all(const LoadedApp& before, const LoadedApp& after) {
  const auto global_tables = [](const LoadedApp& app) {
    std::map<std::string, std::string> tables;
    for (const topology::GlobalTable& table : app.graph->layout().global_tables) {
      tables[table.topic] = fmt::format("{} {} {}", table.store.name, table.store.key_format, table.store.value_format);
    }
    return tables;
  };
  if (before.app.kafka.bootstrap_servers != after.app.kafka.bootstrap_servers) return "the brokers change";
  if (global_tables(before) != global_tables(after)) return "the global tables change";
  const auto fails = [](const LoadedApp& app) { return app.app.on_error.action == spec::ErrorAction::kFail; };
  return fails(after) && !fails(before) ? "onError becomes fail" : "";
}

}  // namespace

void print_diff(const LoadedApp& before, const LoadedApp& after, bool reprocesses) {
  const api::TopologyDescription next = topology::description_of(*after.graph);
  const bool is_other_app = before.app.application_id != after.app.application_id;
  if (!is_other_app && !reprocesses) {
    print_change(api::compare(topology::description_of(*before.graph), next), why_operator_stops_all(before, after));
    return;
  }
  if (is_other_app) {
    print_stores(api::compare({}, next));
    print("\n");
  }
  print_line(is_other_app ? "With another applicationId it is a new app, which shares nothing with the old one."
                          : "All workers stop, and spec.reprocess replaces the state of every store.");
}

void diff(const DiffFlags& flags, const Program& program) {
  const std::optional<api::TopologyDescription> running = description_in(flags.before);
  const LoadedApp after = load_runnable_app(flags.after, program);
  if (running) return print_change(api::compare(*running, topology::description_of(*after.graph)), "");
  const LoadedApp before = load_runnable_app(flags.before, program);
  if (!before.app.topology) {
    throw UsageError(flags.before +
                     " has no topology, and this program knows only its own. In its place, give a file "
                     "with what a running worker answers at /v1/status");
  }
  const auto reset_id = [](const LoadedApp& app) { return app.app.reprocess ? app.app.reprocess->id : ""; };
  print_diff(before, after, !reset_id(after).empty() && reset_id(after) != reset_id(before));
}

}  // namespace millrace::cli
