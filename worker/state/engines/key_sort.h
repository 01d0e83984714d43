#pragma once

#include <cstdint>
#include <span>

#include "worker/state/engines/packed_log.h"

namespace millrace::state {

struct SortedRef {
  std::uint64_t head = 0;  // For `sort_by_key` alone.
  PackedLog::Ref ref = 0;
};

// Sorts rows of `log` by their keys, as unsigned bytes.
void sort_by_key(std::span<SortedRef> rows, const PackedLog& log);

}  // namespace millrace::state
