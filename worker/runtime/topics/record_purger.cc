#include "worker/runtime/topics/record_purger.h"

#include "common/base/log.h"

namespace millrace::runtime {

void RecordPurger::purge(const kafka::Offsets& unneeded_before) {
  kafka::Offsets due;
  for (const auto& [partition, offset] : unneeded_before) {
    // A failure is not tried again for the same offset: it costs only the broker's disk, until the task moves on.
    if (offset > purged_before_[partition]) due[partition] = purged_before_[partition] = offset;
  }
  try {
    context_.admin.delete_records_before(due);
  } catch (const kafka::Error& error) {
    log::warn("{}", error.what());
  }
}

}  // namespace millrace::runtime
