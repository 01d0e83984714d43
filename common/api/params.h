#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "common/api/node.h"

namespace millrace::spec {

class Reader;

inline constexpr std::size_t kMaxParams = 100;

// An entry of spec.params: a value, or a Secret's key.
struct Param {
  std::string json;  // Empty for a Secret's key.
  std::string secret_name;
  std::string key;
  std::optional<std::string> secret_value;  // Never from the manifest: a command that runs the app fills it in.

  [[nodiscard]] bool is_secret() const { return !secret_name.empty(); }
};

std::map<std::string, Param> read_params(Reader& reader, const Node* node);

}  // namespace millrace::spec
