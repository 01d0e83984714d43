#include "worker/engine/processors/edit_horizon.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "worker/engine/processors/packing.h"

namespace millrace::processors {
namespace {

constexpr std::string_view kKey = "h";  // Its value has the duration, and then the horizon.

}  // namespace

EditHorizon::EditHorizon(EntryStore& store, const SavedTimes& times, Millis duration)
    : store_(store), times_(times), duration_(duration) {
  const EntryItem* saved = store.get(kKey);
  if (saved == nullptr) return;
  const std::span<const Value> parts = unpack(saved->value.value, 2);
  const Millis duration_before = parts[0].as_int();
  is_saved_ = duration_before == duration;
  time_ = std::max(parts[1].as_int(), is_saved_ ? kNoTime : times.observed - duration_before);
}

void EditHorizon::save() {
  if (is_saved_ || times_.observed == kNoTime) return;
  store_.put(kKey, {}, pack({Value::integer(duration_), Value::integer(time_)}), 0);
  is_saved_ = true;
}

}  // namespace millrace::processors
