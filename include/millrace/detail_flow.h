#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "millrace/call.h"
#include "millrace/options.h"
#include "millrace/processor.h"

// The DSL without its types.
namespace millrace::detail {

using Function = std::function<Datum(const RecordView&)>;
using Predicate = std::function<bool(const RecordView&)>;
using Folder = std::function<Datum(const RecordView&, const Datum& accumulated)>;
using Joiner = std::function<Datum(const RecordView&, const Datum& left, const Datum& right)>;
using MakeRequest = std::function<CallRequest(const RecordView&)>;
using TakeResponse = std::function<Datum(const RecordView&, const CallResponse&)>;
using AnyPartitioner = std::function<int(const RecordView&, int partitions)>;

enum class JoinType : std::uint8_t { kInner, kLeft, kOuter };
enum class SourceKind : std::uint8_t { kStream, kTable, kGlobalTable };

struct Formats {
  Format key;
  Format value;
};

struct AnySource {
  std::vector<std::string> topics;
  Formats formats;
  std::function<Datum(const Datum&)> box;  // Decodes a user's type once, for all steps.
  std::function<Timestamp(const RecordView&)> timestamp;
  Duration max_future;
  bool start_latest;
  std::optional<Timestamp> not_before = {};
  Envelope envelope = Envelope::kNone;
  Schemas schemas = {};
  std::optional<bool> repartition = {};
  AnyPartitioner partitioner = {};
  Function keep_of_row = {};
  std::string topic_pattern = {};
  std::optional<Timestamp> start_at = {};
  std::optional<Duration> start_before = {};
};

struct AnySink {
  std::string topic;
  Formats formats;
  Schemas schemas;
  AnyPartitioner partitioner;
  bool windowed_key;
  std::string topic_prefix;
  std::function<std::string(const RecordView&)> topic_from = {};
  std::function<std::optional<std::set<int>>(const RecordView&, int partitions)> multicaster = {};
};

struct Stored {
  StoreOptions options;
  Format value_format;
};

struct Folding {
  Function init;  // Empty for a reduction.
  Folder add;
  Folder subtract;
  Joiner merge;
};

// When a key has been silent for `after`, its state is deleted.
struct AnyTimeout {
  Duration after;
  Clock clock;
  Folder emit;
};

struct AnyStateful {
  Function init;
  Folder update;
  Joiner emit;
  std::optional<AnyTimeout> timeout = {};
};

// In the order of the plan's.
enum class FieldKind : std::uint8_t {
  kCount,
  kSum,
  kMin,
  kMax,
  kAvg,
  kFirst,
  kLast,
  kMinBy,
  kMaxBy,
  kTopN,
  kBottomN,
  kCountDistinct,
  kApproxCountDistinct,
  kPercentile,
  kCollect,
};

struct Field {
  std::string name;
  FieldKind kind = FieldKind::kCount;
  Function value = {};
  Function by = {};
  std::size_t limit = 1;
  double percent = 0;
  Predicate where = {};
};

// A stream, table, global table or grouping. Each step returns a new one.
class Flow {
 public:
  struct Impl;
  explicit Flow(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  [[nodiscard]] Flow named(std::string name) const;

  // On streams and tables.
  Flow filter(Predicate keep, const Stored& store) const;
  Flow map_values(Function map, const Stored& store) const;
  Flow group_by(Function key, Function value, Format key_format) const;
  Flow remove(std::vector<std::string> fields, const Stored& store) const;
  void to(AnySink sink) const;

  Flow peek(Handler look) const;
  Flow with_origin(std::function<Datum(const RecordView&, const Position&)> map) const;
  Flow set_header(std::string name, Function value) const;
  Flow remove_headers(std::vector<std::string> names) const;
  Flow select_key(Function key, Format key_format) const;
  Flow flat_map_values(Function each) const;
  Flow flat_map(const char* kind, Function pairs, Format key_format) const;
  std::vector<Flow> branch(std::vector<Predicate> branches) const;
  Flow merge(const Flow& other, Format key_format) const;
  Flow repartition(std::optional<int> partitions, AnyPartitioner partitioner) const;
  Flow dedupe(Function id, Duration within, const StoreOptions& store) const;
  Flow sort(Duration grace, const std::string& late_topic, Formats formats, const StoreOptions& store) const;
  Flow stateful(AnyStateful step, const Stored& store) const;
  Flow ask(const Call& call, MakeRequest request, TakeResponse take) const;
  Flow process(MakeProcessor make, const ProcessorOptions& options, Format key_format) const;
  Flow to_table(const Stored& store) const;
  [[nodiscard]] Flow group_by_key() const;

  [[nodiscard]] Flow window(const Windows& windows, Formats formats) const;
  Flow count(const StoreOptions& store) const;
  Flow aggregate_fields(const std::vector<Field>& fields, const Stored& store) const;
  Flow fold(Folding folding, const Stored& store) const;
  // The first of `inputs` has this flow's records. Each has its own `add`, and `folding` has none.
  Flow cogroup(const std::vector<std::pair<Flow, Folder>>& inputs, Folding folding, const Stored& store) const;

  Flow to_stream() const;
  Flow suppress(std::optional<Duration> time_limit, const StoreOptions& store) const;

  Flow join_streams(const Flow& other, JoinType type, const JoinWindow& window, Joiner joiner,
                    const StoreOptions& store) const;
  // `key` is for a global table.
  Flow look_up(const Flow& table, JoinType type, Function key, Joiner joiner) const;
  Flow look_up_after(const Flow& table, JoinType type, Duration grace, Joiner joiner, const StoreOptions& store) const;
  // By the tables' own keys, unless there is a `foreign_key`.
  Flow join_tables(const Flow& other, JoinType type, Function foreign_key, Joiner joiner, const Stored& store,
                   AnyPartitioner partitioner) const;

 private:
  std::shared_ptr<const Impl> impl_;
};

template <typename K, typename V>
inline constexpr Formats kFormats = {Key<K>::kFormat, Convert<V>::kFormat};

template <typename V>
Stored stored(StoreOptions options) {
  return {std::move(options), Convert<V>::kFormat};
}

template <typename K, typename V, typename F>
Function function(F map) {
  return [map = std::move(map)](const RecordView& record) { return to_datum(call_on_value<K, V>(map, record)); };
}

template <typename K, typename V, typename F>
Predicate predicate(F keep) {
  return [keep = std::move(keep)](const RecordView& record) {
    return static_cast<bool>(call_on_value<K, V>(keep, record));
  };
}

template <typename K, typename V, typename A, typename F>
Folder folder(F fold) {
  return [fold = std::move(fold)](const RecordView& record, const Datum& accumulated) {
    return with<V>(record.value(), [&](const V& value) {
      return Convert<A>::to(call<K>(fold, record, Convert<A>::from(accumulated), value));
    });
  };
}

template <typename K, typename Left, typename Right, typename Result, typename F>
Joiner joiner(F join) {
  return [join = std::move(join)](const RecordView& record, const Datum& left, const Datum& right) {
    return with<Left>(left, [&](const Left& one) {
      return with<Right>(right,
                         [&](const Right& other) { return Convert<Result>::to(call<K>(join, record, one, other)); });
    });
  };
}

template <typename Container>
Datum list_of(Container results) {
  std::vector<Datum> items;
  for (auto&& item : results) items.push_back(to_datum(std::move(item)));
  return Datum::list(items);
}

template <typename K, typename V, typename S, typename Update, typename Emit>
AnyStateful stateful(S initial, Update update, Emit emit) {
  return {[initial = std::move(initial)](const RecordView&) { return to_datum(initial); },
          [update = std::move(update)](const RecordView& record, const Datum& state) {
            return with<V>(record.value(), [&](const V& value) {
              return Convert<std::optional<S>>::to(call<K>(update, record, Convert<S>::from(state), value));
            });
          },
          [emit = std::move(emit)](const RecordView& record, const Datum& state, const Datum& previous) {
            return with<V>(record.value(), [&](const V& value) {
              return list_of(
                  call<K>(emit, record, Convert<std::optional<S>>::from(state), Convert<S>::from(previous), value));
            });
          }};
}

template <typename T>
struct WithoutOptional {
  using Type = T;
};
template <typename T>
struct WithoutOptional<std::optional<T>> {
  using Type = T;
};

template <typename K, typename V>
AnyPartitioner partitioner(Partitioner<K, V> choose) {
  if (!choose) return {};
  return
      [choose = std::move(choose)](const RecordView& record, int count) { return choose(typed<K, V>(record), count); };
}

template <typename K>
AnyPartitioner key_partitioner(KeyPartitioner<K> choose) {
  if (!choose) return {};
  return [choose = std::move(choose)](const RecordView& record, int count) {
    return choose(Convert<K>::from(record.key()), count);
  };
}

template <typename K, typename V>
AnySource erased(Source<K, V> source) {
  AnySource any{std::move(source.topics), kFormats<K, V>, {}, {}, source.max_future, source.start_latest};
  any.not_before = source.not_before;
  any.envelope = source.envelope;
  any.schemas = {std::move(source.key_schema), std::move(source.value_schema)};
  any.repartition = source.repartition;
  any.topic_pattern = std::move(source.topic_pattern);
  any.start_at = source.start_at;
  any.start_before = source.start_before;
  any.partitioner = partitioner<K, V>(std::move(source.partitioner));
  if constexpr (Convert<V>::kBoxed) any.box = [](const Datum& bytes) { return to_datum(Convert<V>::from(bytes)); };
  if (source.timestamp) {
    any.timestamp = [time = std::move(source.timestamp)](const RecordView& record) {
      return with<V>(record.value(), time);
    };
  } else if (source.timestamp_of_record) {
    any.timestamp = [time = std::move(source.timestamp_of_record)](const RecordView& record) {
      return time(typed<K, V>(record));
    };
  }
  return any;
}

template <typename K, typename V>
AnySink erased(Sink<K, V> sink) {
  AnySink any{std::move(sink.topic),
              kFormats<K, V>,
              {std::move(sink.key_schema), std::move(sink.value_schema)},
              partitioner<K, V>(std::move(sink.partitioner)),
              sink.windowed_key,
              std::move(sink.topic_prefix)};
  if (sink.topic_from) {
    any.topic_from = [name = std::move(sink.topic_from)](const RecordView& record) {
      return name(typed<K, V>(record));
    };
  }
  if (sink.multicaster) {
    any.multicaster = [choose = std::move(sink.multicaster)](const RecordView& record, int count) {
      return choose(typed<K, V>(record), count);
    };
  }
  return any;
}

}  // namespace millrace::detail
