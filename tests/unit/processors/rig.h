#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/engine/processors/support.h"
#include "worker/engine/processors/tables.h"
#include "worker/plan/steps.h"
#include "worker/state/task_state.h"

namespace millrace::processors {

using topology::buffer_store;
using topology::dedupe_store;
using topology::join_side_store;
using topology::key_value_store;
using topology::windowed_store;

inline Factory to_stream() { return applying(topology::steps::ToStream{}); }
inline Factory map_values(Function map) { return applying(topology::steps::MapValues{std::move(map)}); }

struct RigOptions {
  bool merges_updates = false;
  bool feeds_subtraction = false;
  std::size_t slice_size = std::numeric_limits<std::size_t>::max();
  std::size_t right_input = 0;  // The step that `send_right` feeds.
  // A commit throws std::length_error for a larger changelog record.
  std::size_t max_entry_bytes = std::numeric_limits<std::size_t>::max();
  bool takes_early_records = false;
};

// Runs a chain of steps as a task under `onError: skip` would.
class Rig {
 public:
  Rig(std::vector<Factory> steps, const std::vector<StoreSpec>& stores, RigOptions options = {});
  ~Rig();

  // An empty key is null, and `value` is JSON.
  void send(const std::string& key, const std::string& value, Millis timestamp);
  void send_right(const std::string& key, const std::string& value, Millis timestamp);
  // Hands a record to any step.
  void deliver(std::size_t node, const Record& record, bool right);
  void advance_time(Millis time);
  void commit();
  // Commits, then carries on from the changelogs and the saved times alone.
  void restart();
  // Restarts before each slice of the work that is left, and returns how many there were.
  int finish_with_restarts();

  // What left the last step since the last call: `key[start,end] value @timestamp`, with ` was old` and ` name=header`.
  std::vector<std::string> take_output();
  [[nodiscard]] std::size_t live_changelog_keys(const std::string& store) const;
  // How many rows a query finds.
  [[nodiscard]] std::size_t rows(const std::string& store) const;

  std::vector<HeaderView> headers;  // Of the records that are sent.
  Millis order_time = kNoTime;
  std::vector<std::string> late;
  std::vector<std::string> failures;
  std::map<Drop, int> drops;

 private:
  class Node;
  struct Change {
    std::optional<std::string> value;
    Millis timestamp = 0;
  };

  void open();
  [[nodiscard]] bool busy() const;
  void resume();
  void input(const std::string& key, const std::string& value, Millis timestamp, bool right);
  [[nodiscard]] std::size_t store_index(std::string_view name) const;

  std::vector<Factory> steps_;
  std::vector<state::StoreDefinition> definitions_;
  RigOptions options_;
  std::vector<SavedTimes> times_;
  std::vector<std::map<std::string, Change>> changelogs_;  // Compacted.
  std::unique_ptr<state::TaskState> state_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::string> output_;
};

}  // namespace millrace::processors
