#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "worker/engine/processors/processor.h"
#include "worker/plan/steps.h"
#include "worker/plan/stores.h"

namespace millrace::processors {

// The task's wall clock, with one alarm. While that is set, the app is not stopped for lack of input.
class WallAlarm {
 public:
  virtual ~WallAlarm() = default;
  [[nodiscard]] virtual Millis now() const = 0;
  // Every record that was written before then has been processed. It is never after `now`, and may be kNoTime.
  [[nodiscard]] virtual Millis caught_up_at() const = 0;
  // Takes the place of the last one. `ring` is called once, between records, at `time` or later.
  virtual void set(Millis time, std::function<void()> ring) = 0;
  virtual void clear() = 0;
};

struct Stateful {
  topology::steps::Stateful step;
  topology::StoreSpec store;
  std::optional<topology::StoreSpec> timers;  // If it has a time-out.
};

std::unique_ptr<Processor> make_stateful(Context& context, const Stateful& stateful, std::unique_ptr<WallAlarm> alarm);

}  // namespace millrace::processors
