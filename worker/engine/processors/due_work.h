#pragma once

#include "common/base/clock.h"

namespace millrace::processors {

// What a processor also is if its work falls due by the time of records that need not reach it. The engine has that
// work done, the earliest of all such processors' first, before it processes the record that makes it due.
class DueWork {
 public:
  virtual ~DueWork() = default;
  // kEndOfTime or later if there is none.
  [[nodiscard]] virtual Millis next_due() = 0;
  // Does a small part of what is due at that time.
  virtual void do_next() = 0;
  // Nothing is due by `time` any more. With `by_record`, the record of that time comes next, before any commit.
  virtual void reach(Millis time, bool by_record) = 0;
};

}  // namespace millrace::processors
