// The builder's `cogroup`.
#include <fmt/format.h>

#include <utility>

#include "worker/plan/builder.h"
#include "worker/plan/builder_state.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

void check_input(const Origin& at, const GroupInfo& own, const GroupInfo& input, const std::string& name, bool is_own) {
  if (input.of_table) {
    throw BuildError(at, fmt::format("{} is a table, and only streams can be cogrouped", name),
                     "put `toStream: {}` before its groupBy, or aggregate it alone and join the results");
  }
  if (!is_own && input.new_windows) {
    throw BuildError(at, fmt::format("{} has a window of its own", name),
                     "put the one window for all inputs just before the cogroup");
  }
  if (own.new_windows) return;
  if (input.stream.mixed_windows || !same_windows(own.stream.windows, input.stream.windows)) {
    throw BuildError(at, "its inputs do not all have the same windows",
                     "put a window before it, or re-key the records, which ends their windows");
  }
}

}  // namespace

bool Grouped::has_records_of(const Grouped& other) const { return info_->stream.node == other.info_->stream.node; }

Table Grouped::cogroup(const Origin& at, Fold function, const std::vector<CogroupInput>& inputs,
                       const StoreOptions& store) const {
  StoreOptions options = store;
  options.name = name_for(at, store.name);
  steps::Aggregate step{.table = state_->next_table(), .function = std::move(function), .windows = windows()};
  if (info_->stream.windows && !info_->new_windows) step.input = steps::Aggregate::Input::kWindowedStream;

  // Keys that lie in a topic already settle the format of the others.
  const Keying keying(store.key_format);
  StreamInfo result{.node = info_->stream.node, .keying = keying, .windows = windows()};
  for (const CogroupInput& input : inputs) {
    const GroupInfo& group = *input.records.info_;
    check_input(at, *info_, group, input.name, &input == &inputs.front());
    if (!group.stream.rekeyed) require_same_keys(at, group.stream.keying, keying);
    if (group.grouping && *group.keying) require_same_keys(at, **group.keying, keying);
    result.has_made_keys = result.has_made_keys || group.stream.has_made_keys;
    step.cogrouped.push_back(input.add);
  }

  const TableId table = state_->add_table(at, std::move(step), result, {}, options);
  const NodeId node = state_->table(table).node;
  for (Port port = 0; port < inputs.size(); ++port) {
    const GroupInfo& group = *inputs[port].records.info_;
    if (!group.grouping || !*group.keying) *group.keying = keyed_as_wanted(at, group.stream, keying).keying;
    if (port > 0) state_->connect(group.stream.node, node, port);
    const std::string topic = group.grouping ? group.at.name : options.name + "-" + inputs[port].name;
    state_->add_keyed_input(node, {.port = port, .at = group.at, .name = topic, .grouping = group.grouping}, keying);
  }
  if (info_->late) {
    const NodeId late = state_->add_sink(info_->window_at, *info_->late, std::nullopt);
    state_->node(node).late = late;
  }
  return {state_, table};
}

}  // namespace millrace::topology
