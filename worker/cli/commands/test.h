#pragma once

#include <string>
#include <vector>

#include "worker/cli/commands/program.h"

// `millrace test`. Like the other commands, it throws when it fails.
namespace millrace::cli {

struct TestFlags {
  std::vector<std::string> folders;
  bool update = false;
  std::string junit;  // A file, or empty.
};

void test(const TestFlags& flags, const Program& program);

}  // namespace millrace::cli
