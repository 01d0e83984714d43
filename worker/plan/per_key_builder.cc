// The builder's `sort` and `stateful`.
#include <string>
#include <utility>

#include "worker/plan/builder.h"
#include "worker/plan/builder_state.h"
#include "worker/plan/names.h"

namespace millrace::topology {

Stream Stream::sort(const Origin& at, Millis grace, std::optional<Sink> late, const StoreOptions& store) const {
  if (grace < 0) throw BuildError(at, "the grace is negative", "use a duration of 0 or more");
  if (store.key_format || store.value_format) {
    throw BuildError(at, "its store holds whole records, in a format of its own", "remove the store's key and value");
  }
  const std::string name = name_for(at, store.name);
  StreamInfo sorted = *info_;
  sorted.node = state_->add_child(info_->node, at, steps::Sort{grace, name});
  state_->add_store(sorted.node, name, store, Keying(serde::bytes_format()), buffer_store);
  if (late) {
    const NodeId sink = state_->add_sink(at, std::move(*late), info_->windows);
    state_->node(sorted.node).late = sink;
  }
  return {state_, sorted};
}

Stream Stream::stateful(const Origin& at, steps::Stateful step, const StoreOptions& store) const {
  if (step.timeout && step.timeout->after < 1) throw BuildError(at, "the time-out is not above 0", "use 1ms or more");
  step.store = name_for(at, store.name);
  // Each clock has a store of its own, so that a change of the clock starts the timers afresh.
  if (step.timeout) step.timers = step.store + (step.timeout->by_wall_clock ? "-wall-timeouts" : "-timeouts");

  StreamInfo next = keyed_as_wanted(at, *info_, Keying(store.key_format));
  next.node = state_->add_child(info_->node, at, step);
  state_->add_keyed_input(next.node, {.at = at, .name = step.store}, next.keying);
  const serde::FormatPtr values = store.value_format ? store.value_format : serde::exact_format();
  state_->add_store(
      next.node, step.store, store, next.keying,
      [values](const std::string& name, const serde::FormatPtr& keys) { return key_value_store(name, keys, values); });
  if (step.timeout) state_->add_store(next.node, step.timers, store, next.keying, buffer_store);
  // What a time-out sends has no window.
  if (step.timeout && step.timeout->emit && next.windows) {
    next.windows.reset();
    next.mixed_windows = true;
  }
  return {state_, next};
}

}  // namespace millrace::topology
