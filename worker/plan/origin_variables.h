#pragma once

#include <array>
#include <string_view>

#include "worker/plan/record.h"

// What steps can learn of the input record that theirs stems from.
namespace millrace::topology {

inline constexpr std::array<std::string_view, 3> kOriginVariables = {"topic", "partition", "offset"};
// The Origin::kind of the C++ library's step that is given all three.
inline constexpr const char* kWithOriginKind = "withOrigin";

// With its topic's name. Throws expr::ValueError for a record that has come without, as from an earlier version.
const RecordOrigin& known_origin(const Record& record);

}  // namespace millrace::topology
