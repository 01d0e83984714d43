#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace millrace::spec {

// One thing wrong with a manifest.
struct Problem {
  std::string file;   // Empty for an API object.
  int line = 0;       // From 1; 0 when unknown.
  std::string field;  // Such as spec.topology[1].steps[0].filter; empty when the whole text is at fault.
  std::string message;
  std::string remedy;

  bool operator==(const Problem&) const = default;
};

using Problems = std::vector<Problem>;

// A list of problems never grows beyond this.
inline constexpr std::size_t kMaxProblems = 20;

// "app.yaml:12: spec.replicas: message; remedy", with control characters escaped.
std::string to_string(const Problem& problem);

// A line for each, with no newline at the end.
std::string to_string(const Problems& problems);

}  // namespace millrace::spec
