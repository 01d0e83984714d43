#include "worker/cli/commands/confirmation.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <stdexcept>

#include "common/base/text.h"

namespace millrace::cli {

bool can_confirm() { return ::isatty(STDIN_FILENO) == 1; }

void confirm(const std::string& warning, const std::string& name) {
  const std::string prompt = spec::printable(warning) + "\nType " + spec::printable(name) + " to go on: ";
  static_cast<void>(std::fputs(prompt.c_str(), stderr));
  std::clearerr(stdin);            // A manifest may have been typed, and ended.
  std::array<char, 512> answer{};  // Longer than any name.
  if (std::fgets(answer.data(), answer.size(), stdin) == nullptr || answer.data() != name + "\n") {
    throw std::runtime_error("the answer was not " + name + "; nothing was changed");
  }
}

}  // namespace millrace::cli
