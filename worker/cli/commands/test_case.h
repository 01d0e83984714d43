#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "worker/cli/commands/commands.h"

// The folders that `millrace test` runs. docs/test-in-ci.md has their layout.
namespace millrace::cli {

inline constexpr const char* kExpectedFile = "expected.jsonl";

struct TestCase {
  RunFlags run;
  std::string fails_with;  // Unless it is empty, the run must stop with a message that has this.
};

// `folder` and those below it, as far as they hold a case, in the order of their names. Throws UsageError for none.
std::vector<std::filesystem::path> find_cases(const std::filesystem::path& folder);

// Throws UsageError.
TestCase read_case(const std::filesystem::path& folder);

}  // namespace millrace::cli
