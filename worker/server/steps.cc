#include "worker/server/steps.h"

#include <fmt/format.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>

#include "worker/plan/describe.h"
#include "worker/plan/graph.h"

namespace millrace::server {
namespace {

using Json = nlohmann::ordered_json;
using Seconds = std::chrono::duration<double>;
using topology::StepReport;

double total_cpu(const Steps& steps) {
  double total = 0;
  for (const StepReport& step : steps) total += Seconds(step.counts.cpu).count();
  return total;
}

double cpu_share(const StepReport& step, double total) {
  return total > 0 ? Seconds(step.counts.cpu).count() / total : 0;
}

}  // namespace

std::string steps_json(const Steps& steps) {
  const double total = total_cpu(steps);
  Json list = Json::array();
  for (const StepReport& step : steps) {
    Json entry = {{"flow", step.name.flow},
                  {"step", step.name.step},
                  {"in", step.counts.in},
                  {"out", step.counts.out},
                  {"dropped", step.counts.dropped},
                  {"cpuSeconds", Seconds(step.counts.cpu).count()},
                  {"cpuShare", cpu_share(step, total)}};
    if (step.global) entry["global"] = true;
    if (!step.missing_fields.empty()) entry["missingFields"] = step.missing_fields;
    list.push_back(std::move(entry));
  }
  return list.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void add_steps(Steps& totals, std::string_view list) {
  std::map<topology::StepName, std::size_t> places;
  for (const StepReport& step : totals) places.emplace(step.name, places.size());
  for (const Json& entry : Json::parse(list)) {
    const topology::StepName name{entry.at("flow").get<std::string>(), entry.at("step").get<std::string>()};
    const auto [place, is_new] = places.try_emplace(name, totals.size());
    if (is_new) totals.push_back({name, entry.value("global", false)});
    StepReport& total = totals[place->second];
    const auto in = entry.at("in").get<std::uint64_t>();
    const auto missing = entry.value("missingFields", std::map<std::string, std::string>());
    if (total.counts.in == 0) total.missing_fields = missing;
    if (in > 0) std::erase_if(total.missing_fields, [&](const auto& field) { return !missing.contains(field.first); });
    total.counts.in += in;
    total.counts.out += entry.at("out").get<std::uint64_t>();
    total.counts.cpu += std::chrono::round<std::chrono::nanoseconds>(Seconds(entry.at("cpuSeconds").get<double>()));
    for (const auto& [reason, records] : entry.at("dropped").items()) {
      total.counts.dropped[reason] += records.get<std::uint64_t>();
    }
  }
}

runtime::DropCounts drops_of_global_tables(const Steps& steps) {
  runtime::DropCounts drops;
  for (const StepReport& step : steps) {
    if (!step.global) continue;
    for (const auto& [reason, records] : step.counts.dropped) drops[{step.name.flow, step.name.step, reason}] = records;
  }
  return drops;
}

std::string describe_steps(const topology::Graph& graph, const Steps& steps, bool as_mermaid) {
  const double total = total_cpu(steps);
  std::map<topology::StepName, std::vector<std::string>> by_name;
  for (const StepReport& step : steps) {
    std::string drops;
    for (const auto& [reason, records] : step.counts.dropped)
      drops += fmt::format(", {} dropped as {}", records, reason);
    std::vector<std::string>& lines = by_name[step.name];
    lines.push_back(fmt::format("{}: {} in, {} out{}, {:.0f}% of the CPU", step.name.text(), step.counts.in,
                                step.counts.out, drops, 100 * cpu_share(step, total)));
    for (const auto& [field, warning] : step.missing_fields) lines.push_back(warning);
  }
  topology::StepNotes notes;
  for (const topology::StepName& name : topology::step_names(graph.for_workers())) notes.push_back(by_name[name]);
  return as_mermaid ? describe_mermaid(graph, notes) : describe_text(graph, notes);
}

}  // namespace millrace::server
