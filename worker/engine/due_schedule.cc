#include "worker/engine/due_schedule.h"

#include <algorithm>

namespace millrace::topology {
namespace {

const DueTarget* first_due(const std::vector<DueTarget>& targets) {
  const DueTarget* first = nullptr;
  Millis earliest = 0;
  for (const DueTarget& target : targets) {
    const Millis due = target.work->next_due();
    if (due > target.time || (first != nullptr && due >= earliest)) continue;
    first = &target;
    earliest = due;
  }
  return first;
}

}  // namespace

bool do_due_work(const std::vector<DueTarget>& targets, bool by_record, const std::function<bool()>& is_busy) {
  std::size_t done = 0;
  while (const DueTarget* next = first_due(targets)) {
    if (done++ == std::max<std::size_t>(1, next->context->slice_size())) {
      next->context->request_resume();
      return false;
    }
    next->work->do_next();
    if (is_busy()) return false;
  }
  for (const DueTarget& target : targets) target.work->reach(target.time, by_record);
  return true;
}

}  // namespace millrace::topology
