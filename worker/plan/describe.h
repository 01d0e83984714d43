#pragma once

#include <string>
#include <vector>

namespace millrace::topology {

class Graph;

// Lines to show with each step, in the order of `step_names`. Empty for none at all.
using StepNotes = std::vector<std::vector<std::string>>;

// As those of graph.h, for a running app.
std::string describe_text(const Graph& graph, const StepNotes& notes);
std::string describe_mermaid(const Graph& graph, const StepNotes& notes);

}  // namespace millrace::topology
