#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "millrace/schema.h"
#include "millrace/types.h"

// What the DSL's steps are told.
namespace millrace {

// What a source's rows are wrapped in (docs/debezium.md). V, and a K that is JSON, are then decoded from the row.
enum class Envelope : std::uint8_t { kNone, kDebezium, kConnect };

// Gives a partition from 0 to `partitions` - 1.
template <typename K, typename V>
using Partitioner = std::function<int(const Record<K, V>&, int partitions)>;

// Gives any number of them, or nothing for the default.
template <typename K, typename V>
using Multicaster = std::function<std::optional<std::set<int>>(const Record<K, V>&, int partitions)>;

template <typename K>
using KeyPartitioner = std::function<int(const K&, int partitions)>;

template <typename K, typename V>
struct Source {
  std::vector<std::string> topics;
  // Event time, in place of the record's Kafka timestamp. Give at most one: the second sees keys, headers and
  // tombstones too, at the cost of a copy.
  std::function<Timestamp(const V&)> timestamp = {};
  std::function<Timestamp(const Record<K, V>&)> timestamp_of_record = {};
  Duration max_future = std::chrono::hours(1);  // A time further ahead of the clock is an error.
  bool start_latest = false;                    // Whether the app first starts at the end of its topics.
  // An earlier event time is an error. By default 1971-01-01, for records whose own timestamp is later than that.
  std::optional<Timestamp> not_before = {};
  Envelope envelope = Envelope::kNone;
  std::optional<Schema> key_schema = detail::SchemaOf<K>::get();
  std::optional<Schema> value_schema = detail::SchemaOf<V>::get();
  // Whether to read it through a repartition topic, which puts equal keys together however their producer placed or
  // spelt them (docs/keys.md). By default only JSON and schema keys are, and only if they meet keys that the app made.
  std::optional<bool> repartition = {};
  Partitioner<K, V> partitioner = {};  // The producer's own, if it has one. Keys are then checked against that.
  std::string topic_pattern = {};      // In place of `topics`: a regular expression for whole names (docs/routing.md).
  // In place of `start_latest`, give at most one: a time, or how long before its first start the app starts.
  std::optional<Timestamp> start_at = {};
  std::optional<Duration> start_before = {};
};

template <typename K, typename V>
struct Sink {
  std::string topic = {};
  Partitioner<K, V> partitioner = {};  // By default murmur2 of the key, as in Java.
  // Writes Kafka Streams' binary windowed key, not the plain key with the headers window.start and window.end.
  bool windowed_key = false;
  std::optional<Schema> key_schema = detail::SchemaOf<K>::get();
  std::optional<Schema> value_schema = detail::SchemaOf<V>::get();
  // In place of `topic`: each record's is `topic_prefix`, and then what `topic_from` gives.
  std::function<std::string(const Record<K, V>&)> topic_from = {};
  std::string topic_prefix = {};
  Multicaster<K, V> multicaster = {};  // In place of `partitioner`.
};

struct Windows {
  enum class Kind : std::uint8_t { kHopping, kSliding, kSession };
  enum class Calendar : std::uint8_t { kNone, kDay, kWeek, kMonth, kYear };  // A week starts on Monday.

  static Windows tumbling(Duration size, Duration grace = {}) { return hopping(size, size, grace); }
  static Windows hopping(Duration size, Duration advance, Duration grace = {}) {
    return {Kind::kHopping, size, advance, grace};
  }
  static Windows sliding(Duration size, Duration grace = {}) { return {Kind::kSliding, size, {}, grace}; }
  static Windows session(Duration gap, Duration grace = {}) { return {Kind::kSession, gap, {}, grace}; }
  static Windows calendar(Calendar unit, std::string time_zone = {}, Duration grace = {}) {
    return {.grace = grace, .time_zone = std::move(time_zone), .unit = unit};
  }
  // Windows that share a start, and grow by `step` until they last `size`, or a whole calendar unit.
  static Windows cumulating(Duration size, Duration step, Duration grace = {}) {
    return {.size = size, .advance = step, .grace = grace, .cumulates = true};
  }
  static Windows cumulating(Calendar unit, Duration step, Duration grace = {}) {
    return {.advance = step, .grace = grace, .unit = unit, .cumulates = true};
  }
  // `windows_at` gives the windows that hold a time: at least one, and none longer than `longest`. They leave out their
  // end. It must always give the same answer, and threads may call it at once.
  static Windows own(Duration longest, std::function<std::vector<Window>(Timestamp)> windows_at, Duration grace = {}) {
    return {.size = longest, .advance = longest, .grace = grace, .windows_at = std::move(windows_at)};
  }

  Kind kind = Kind::kHopping;
  Duration size = {};
  Duration advance = {};
  Duration grace = {};
  std::optional<Duration> retention = {};  // By default the least that will do.
  std::string late_topic = {};             // Gets the records that come after their windows have closed.
  Duration offset = {};                    // Moves the bounds of tumbling, hopping, calendar and cumulating windows.
  std::string time_zone = {};              // Whose clock those follow. By default UTC.
  Calendar unit = Calendar::kNone;
  bool cumulates = false;
  std::function<std::vector<Window>(Timestamp)> windows_at = {};
};

// A left record at time t meets the right ones from t - before to t + after.
struct JoinWindow {
  static JoinWindow within(Duration difference, Duration grace = {}) { return {difference, difference, grace}; }

  Duration before = {};
  Duration after = {};
  Duration grace = {};
};

}  // namespace millrace
