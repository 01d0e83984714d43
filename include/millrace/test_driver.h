#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "millrace/topology.h"

namespace millrace {

// Runs a topology in memory, with no broker and one partition per topic. It commits after every record, so every update
// shows, in the order of Kafka Streams' TopologyTestDriver. A record that would stop the app throws std::runtime_error,
// after which the driver is only fit to be destroyed.
class TestDriver {
 public:
  // The wall clock starts at the present unless it is given, and moves only when told to.
  explicit TestDriver(const Topology& topology, Settings settings = {}, std::optional<Timestamp> wall_clock = {});
  TestDriver(const TestDriver&) = delete;
  TestDriver& operator=(const TestDriver&) = delete;
  ~TestDriver();

  // Processes the record and all that it sets off. Throws std::invalid_argument if nothing reads the topic.
  template <typename K, typename V>
  void pipe(const std::string& topic, Record<K, V> record) {
    pipe_any(topic, detail::erased(std::move(record)), detail::kFormats<K, V>);
  }

  // Takes what has been written to the topic since the last call. A windowed record reads as Windowed<K>.
  template <typename K, typename V>
  std::vector<Record<K, V>> read(const std::string& topic) {
    return all_typed<K, V>(read_any(topic, detail::kFormats<K, V>));
  }

  // What a store holds, by key. A window or session store's keys read as Windowed<K>.
  template <typename K, typename V>
  [[nodiscard]] std::vector<Record<K, V>> rows(const std::string& store) const {
    return all_typed<K, V>(rows_any(store));
  }

  // Answers the requests of `call` steps from now on. None is ever made, and without this they throw.
  void answer_calls(std::function<CallResponse(const HttpRequest&)> answer);

  void advance_wall_clock(Duration by);

  // Closes every window, empties every buffer and fires every time-out, as the end of time would. Processors' timers do
  // not fire.
  void drain();

  // `reason` is one of late, null_key, null_value, duplicate, skipped and dead_letter.
  [[nodiscard]] std::uint64_t dropped(const std::string& reason) const;

 private:
  template <typename K, typename V>
  static std::vector<Record<K, V>> all_typed(std::vector<detail::AnyRecord> records) {
    std::vector<Record<K, V>> all;
    all.reserve(records.size());
    for (detail::AnyRecord& record : records) all.push_back(detail::typed<K, V>(std::move(record)));
    return all;
  }

  void pipe_any(const std::string& topic, const detail::AnyRecord& record, detail::Formats formats);
  std::vector<detail::AnyRecord> read_any(const std::string& topic, detail::Formats formats);
  [[nodiscard]] std::vector<detail::AnyRecord> rows_any(const std::string& store) const;

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace
