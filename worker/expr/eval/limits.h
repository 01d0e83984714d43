#pragma once

#include <cstddef>
#include <cstdint>

namespace millrace::expr {

inline constexpr std::size_t kMaxExpressionBytes = 100'000;
inline constexpr int kMaxExpressionDepth = 250;
// Of one evaluation. A turn of a loop costs about one unit, and so does each element or 16 bytes that is built.
inline constexpr std::int64_t kMaxEvaluationCost = 10'000'000;

}  // namespace millrace::expr
