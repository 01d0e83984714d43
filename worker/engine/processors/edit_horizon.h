#pragma once

#include "worker/engine/processors/entry_store.h"

namespace millrace::processors {

// For a step that forgets what is more than some duration behind its stream time. An edit may make that duration
// longer, which brings nothing back. This remembers how far the step had got under the durations that it had before.
//
// It has the key 'h' in a store from `buffer_store`, which it writes once, and again after each edit.
class EditHorizon {
 public:
  // `store` and `times` must outlive it.
  EditHorizon(EntryStore& store, const SavedTimes& times, Millis duration);

  // The latest that stream time less the duration was at any edit. kNoTime if there has been none.
  [[nodiscard]] Millis time() const { return time_; }
  // Call at each `flush`.
  void save();

 private:
  EntryStore& store_;
  const SavedTimes& times_;
  Millis duration_;
  Millis time_ = kNoTime;
  bool is_saved_ = false;
};

}  // namespace millrace::processors
