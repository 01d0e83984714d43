#pragma once

#include <string>

namespace millrace::cli {

// Whether someone can be asked: standard input is a terminal.
bool can_confirm();

// Shows `warning`, and throws std::runtime_error unless the answer is `name`. A habit can type "y", but not that.
void confirm(const std::string& warning, const std::string& name);

}  // namespace millrace::cli
