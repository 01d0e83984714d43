#pragma once

#include <compare>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::topology {

struct LogicalPlan;

// What status, metrics and `tap` call one node of a plan.
struct StepName {
  std::string flow;
  std::string step;  // Its name, or else its kind. The second of a flow is filter#2.
  auto operator<=>(const StepName&) const = default;
  [[nodiscard]] std::string text() const { return flow + "/" + step; }
};

// Distinct names for the plan's nodes, and then for its global tables.
std::vector<StepName> step_names(const LogicalPlan& plan);

// The index in `step_names` of FLOW/STEP, or of the last step of FLOW. Throws std::invalid_argument with the choices.
std::size_t find_step(const LogicalPlan& plan, std::string_view wanted);

}  // namespace millrace::topology
