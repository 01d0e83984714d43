#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

namespace millrace::expr {

struct Param {
  // JSON, or a secret's own bytes. Empty for a secret where only the manifest is known.
  std::optional<std::string> text;
  bool secret = false;
};

// What `params.NAME` stands for.
struct Params {
  std::map<std::string, Param, std::less<>> by_name;
};

}  // namespace millrace::expr
