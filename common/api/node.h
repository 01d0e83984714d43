#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/problem.h"

namespace millrace::spec {

inline constexpr std::size_t kMaxManifestBytes = std::size_t{1} << 20U;  // Also after aliases are expanded.
inline constexpr std::size_t kMaxManifestNodes = 50'000;                 // Likewise.
inline constexpr std::size_t kMaxManifestDepth = 48;

// A piece of a YAML or JSON document that knows where it stands.
struct Node {
  enum class Kind : std::uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string name;  // Its key, in a map.
  bool name_quoted = false;
  std::string text;            // A scalar as written, less any quotes.
  bool quoted = false;         // Whether the scalar is a string whatever it looks like.
  std::string tag;             // A YAML tag, which no field takes; `!value.ok` is read as one.
  std::vector<Node> children;  // Of a list or a map, in the order written.
  std::string path;            // Such as spec.topology[1].name.
  int line = 0;                // From 1; 0 in an API object.

  // The map's entry of that name, or null.
  [[nodiscard]] const Node* find(std::string_view key) const;
};

// The documents of a YAML or JSON text, less the empty ones. Aliases and merge keys are expanded. On bad syntax or a
// broken limit it adds to `problems` and gives nothing.
std::vector<Node> parse_yaml(std::string_view text, Problems& problems);

// One JSON value, without line numbers. On bad syntax or a broken limit it adds to `problems` and gives a null node.
Node parse_json(std::string_view text, Problems& problems);

// Compact JSON, in the order written. Unquoted numbers and booleans keep their types.
std::string to_json(const Node& node);

}  // namespace millrace::spec
