#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "operator/model/resource.h"

namespace millrace::op {

// For /metrics. They go on counting when leadership is lost and regained.
struct Counters {
  std::atomic<std::int64_t> reconciles = 0;
  std::atomic<std::int64_t> failed_reconciles = 0;
  std::atomic<std::int64_t> reconcile_ms = 0;
  std::atomic<std::int64_t> writes = 0;

  mutable std::mutex mutex;
  std::map<ObjectName, std::string> reasons;  // Of each app's Ready condition, while leading. Guarded by `mutex`.
};

}  // namespace millrace::op
