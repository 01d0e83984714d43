#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "worker/engine/processors/processor.h"
#include "worker/plan/definitions.h"

namespace millrace::topology {

enum class TimerClock : std::uint8_t { kStreamTime, kWallClock };

// What a user's processor can do beyond the built-in ones.
class UserContext : public processors::Context {
 public:
  // To the children whose Origin has that name. Throws expr::ValueError if there is none.
  virtual void forward_to_child(std::string_view name, const Record& record) = 0;
  // `fire` gets the clock's time, and may throw expr::ValueError. Missed intervals are skipped.
  virtual std::uint64_t schedule(TimerClock clock, Millis interval, std::function<void(Millis)> fire) = 0;
  virtual void cancel(std::uint64_t timer) = 0;
  // Brings the next commit forward.
  virtual void request_commit() = 0;

  [[nodiscard]] virtual Millis stream_time() const = 0;  // The task's; kNoTime before its first record.
  [[nodiscard]] virtual Millis wall_clock() const = 0;
  // The task has processed every record that was written before this time of the wall clock; or kNoTime.
  [[nodiscard]] virtual Millis caught_up_at() const = 0;
  [[nodiscard]] virtual std::optional<Position> position() const = 0;
  [[nodiscard]] virtual const expr::Params* params() const = 0;  // May be null.
  // Null unless the processor named that store.
  [[nodiscard]] virtual const StoreSpec* store_spec(std::string_view name) const = 0;
};

}  // namespace millrace::topology
