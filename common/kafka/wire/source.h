#pragma once

#include <memory>
#include <string_view>

#include "common/kafka/source.h"
#include "common/kafka/types.h"

namespace millrace::kafka::wire {

// The memory of all a source's queues together, in KiB. It is passed only by single batches, and for a reader that
// takes nothing of what there is; such a reader has to bound its queues by their weights.
inline constexpr const char* kFetchBudgetSetting = "queued.max.messages.kbytes";

// The built-in client's source. The client's thread fetches, checks CRCs and drops what is aborted, and `take`
// decompresses. While the unpacked records fill their part of the budget, a queue says that it is empty until `usage`
// has given it a turn. Throws std::invalid_argument for a bad setting.
std::unique_ptr<Source> make_source(const Config& config);

// For a partition that cannot be read.
Error read_error(const Partition& partition, ErrorCode code, std::string_view detail);

}  // namespace millrace::kafka::wire
