#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "common/kafka/types.h"
#include "worker/engine/task_engine.h"
#include "worker/runtime/config/options.h"

namespace millrace::runtime {

struct OffsetRange {
  std::int64_t from = 0;
  std::int64_t to = 0;  // Left out.
};

using RecordTest = std::function<bool(const kafka::Partition&, const topology::InputRecord&)>;

// For each partition, the offset of the first committed record in its range that passes `test`, or else the range's
// end. Throws kafka::Error, and whatever `test` throws.
kafka::Offsets find_first_records(const std::map<kafka::Partition, OffsetRange>& ranges, const RecordTest& test,
                                  const WorkerOptions& options);

}  // namespace millrace::runtime
