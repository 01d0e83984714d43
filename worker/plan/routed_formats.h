#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "worker/plan/definitions.h"

namespace millrace::topology {

inline constexpr std::size_t kMaxRoutedFormats = 1000;

using FormatForTopic = std::function<serde::FormatPtr(const std::string& topic)>;

// For Route::formats. It keeps what it has made, for kMaxRoutedFormats topics. Where `key` or `value` is empty, it
// gives null for that part; where both are, so is the result.
decltype(Route::formats) routed_formats(FormatForTopic key, FormatForTopic value);

}  // namespace millrace::topology
