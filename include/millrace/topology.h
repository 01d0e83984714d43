#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "millrace/detail_flow.h"
#include "millrace/fields.h"

// The DSL. Its handles are cheap values, valid while their Topology lives. A step that cannot be built throws
// std::invalid_argument, with the remedy. A fault in a repartition topic's name throws when the topology is run.
//
// A function that is written `f(value)` below may also be `f(key, value)`, and likewise for the others. Threads call
// them at once, and their exceptions go to `onError`. On a stream, a tombstone that reaches a function is dropped and
// counted, unless V is a std::optional. Tables pass tombstones on without calling anything.
namespace millrace {

template <typename K, typename V>
class Stream;
template <typename K, typename V>
class Table;

// How long a key of `Stream::stateful` may be silent.
struct Timeout {
  Duration after = {};
  Clock clock = Clock::kStreamTime;
};

// Every worker holds all of it.
template <typename K, typename V>
class GlobalTable {
 public:
  explicit GlobalTable(detail::Flow flow) : flow_(std::move(flow)) {}

 private:
  template <typename, typename>
  friend class Stream;
  detail::Flow flow_;
};

template <typename K, typename V, typename KOut = K>
class GroupedStream;

// Several streams that add to one aggregate A. KOut is Windowed<K> once there are windows.
template <typename K, typename A, typename KOut = K>
class CogroupedStream {
 public:
  // add(A so_far, value) -> A. Two inputs that are re-keyed in one flow need `named` groupings.
  template <typename V, typename Add>
  [[nodiscard]] CogroupedStream cogroup(const GroupedStream<K, V>& other, Add add) const {
    CogroupedStream more = *this;
    more.inputs_.emplace_back(other.flow_, detail::folder<K, V, A>(std::move(add)));
    return more;
  }

  [[nodiscard]] CogroupedStream<K, A, Windowed<K>> windowed_by(const Windows& windows) const {
    return {flow_.window(windows, formats_), formats_, inputs_};
  }

  Table<KOut, A> aggregate(A initial, StoreOptions store = {}) const {
    return fold(std::move(initial), {}, std::move(store));
  }

  // merge(earlier, later) -> A joins two sessions.
  template <typename Merge>
  Table<KOut, A> aggregate_sessions(A initial, Merge merge, StoreOptions store = {}) const {
    return fold(std::move(initial), detail::joiner<K, A, A, A>(std::move(merge)), std::move(store));
  }

 private:
  template <typename, typename, typename>
  friend class CogroupedStream;
  template <typename, typename, typename>
  friend class GroupedStream;
  using Inputs = std::vector<std::pair<detail::Flow, detail::Folder>>;

  CogroupedStream(detail::Flow flow, detail::Formats formats, Inputs inputs)
      : flow_(std::move(flow)), formats_(formats), inputs_(std::move(inputs)) {}

  Table<KOut, A> fold(A initial, detail::Joiner merge, StoreOptions store) const {
    const auto init = [initial = std::move(initial)](const detail::RecordView&) { return detail::to_datum(initial); };
    return Table<KOut, A>(
        flow_.cogroup(inputs_, {init, {}, {}, std::move(merge)}, detail::stored<A>(std::move(store))));
  }

  detail::Flow flow_;
  detail::Formats formats_;  // The first input's, in which late records are written.
  Inputs inputs_;
};

// KOut is Windowed<K> once there are windows.
template <typename K, typename V, typename KOut>
class GroupedStream {
 public:
  explicit GroupedStream(detail::Flow flow) : flow_(std::move(flow)) {}

  [[nodiscard]] GroupedStream<K, V, Windowed<K>> windowed_by(const Windows& windows) const {
    return GroupedStream<K, V, Windowed<K>>(flow_.window(windows, detail::kFormats<K, V>));
  }

  Table<KOut, std::int64_t> count(const StoreOptions& store = {}) const {
    return Table<KOut, std::int64_t>(flow_.count(store));
  }

  // add(V so_far, value) -> V
  template <typename Add>
  Table<KOut, V> reduce(Add add, StoreOptions store = {}) const {
    return fold<V>({{}, detail::folder<K, V, V>(std::move(add)), {}, {}}, std::move(store));
  }

  // add(A so_far, value) -> A
  template <typename A, typename Add>
  Table<KOut, A> aggregate(A initial, Add add, StoreOptions store = {}) const {
    return fold<A>({constant(std::move(initial)), detail::folder<K, V, A>(std::move(add)), {}, {}}, std::move(store));
  }

  // R is Json, or a type whose Serde reads it from JSON. It works in every kind of window.
  template <typename R = Json>
  Table<KOut, R> aggregate_fields(const Fields<K, V>& fields, StoreOptions store = {}) const {
    static_assert(detail::Convert<R>::kFormat == Format::kJson, "the result of fields is a JSON object");
    return Table<KOut, R>(flow_.aggregate_fields(fields.fields_, detail::stored<R>(std::move(store))));
  }

  // merge(earlier, later) -> A joins two sessions.
  template <typename A, typename Add, typename Merge>
  Table<KOut, A> aggregate_sessions(A initial, Add add, Merge merge, StoreOptions store = {}) const {
    return fold<A>({constant(std::move(initial)),
                    detail::folder<K, V, A>(std::move(add)),
                    {},
                    detail::joiner<K, A, A, A>(std::move(merge))},
                   std::move(store));
  }

  // Starts an aggregate to which other streams can add too. add(A so_far, value) -> A
  template <typename A, typename Add>
  [[nodiscard]] CogroupedStream<K, A, KOut> cogroup(Add add) const {
    return {flow_, detail::kFormats<K, V>, {{flow_, detail::folder<K, V, A>(std::move(add))}}};
  }

 private:
  template <typename, typename>
  friend class GroupedTable;
  template <typename, typename, typename>
  friend class CogroupedStream;

  template <typename A>
  static detail::Function constant(A initial) {
    return [initial = std::move(initial)](const detail::RecordView&) { return detail::to_datum(initial); };
  }
  template <typename A>
  Table<KOut, A> fold(detail::Folding folding, StoreOptions store) const {
    return Table<KOut, A>(flow_.fold(std::move(folding), detail::stored<A>(std::move(store))));
  }

  detail::Flow flow_;
};

// When a row changes, `subtract` takes its old value out of one group, and `add` puts the new one into another.
template <typename K, typename V>
class GroupedTable {
 public:
  explicit GroupedTable(detail::Flow flow) : groups_(std::move(flow)) {}

  Table<K, std::int64_t> count(const StoreOptions& store = {}) const { return groups_.count(store); }

  template <typename R = Json>
  Table<K, R> aggregate_fields(const Fields<K, V>& fields, StoreOptions store = {}) const {
    return groups_.template aggregate_fields<R>(fields, std::move(store));
  }

  template <typename Add, typename Subtract>
  Table<K, V> reduce(Add add, Subtract subtract, StoreOptions store = {}) const {
    return fold<V>({}, std::move(add), std::move(subtract), std::move(store));
  }

  template <typename A, typename Add, typename Subtract>
  Table<K, A> aggregate(A initial, Add add, Subtract subtract, StoreOptions store = {}) const {
    return fold<A>(groups_.constant(std::move(initial)), std::move(add), std::move(subtract), std::move(store));
  }

 private:
  template <typename A, typename Add, typename Subtract>
  Table<K, A> fold(detail::Function init, Add add, Subtract subtract, StoreOptions store) const {
    return groups_.template fold<A>(
        {std::move(init), detail::folder<K, V, A>(std::move(add)), detail::folder<K, V, A>(std::move(subtract)), {}},
        std::move(store));
  }

  GroupedStream<K, V> groups_;
};

template <typename K, typename V>
class Stream {
  template <typename F, typename... Arguments>
  using Result = detail::ResultOf<K, F, Arguments...>;
  using JoinType = detail::JoinType;

 public:
  explicit Stream(detail::Flow flow) : flow_(std::move(flow)) {}

  // Names the next step, and so its stores and internal topics.
  [[nodiscard]] Stream named(std::string name) const { return Stream(flow_.named(std::move(name))); }

  // The same records as other types: std::optional<V> to see tombstones, or what a processor sends to one child.
  template <typename K2, typename V2>
  [[nodiscard]] Stream<K2, V2> as() const {
    return Stream<K2, V2>(flow_);
  }

  // keep(value) -> bool
  template <typename F>
  Stream filter(F keep) const {
    return Stream(flow_.filter(detail::predicate<K, V>(std::move(keep)), detail::stored<V>({})));
  }

  // look(value)
  template <typename F>
  Stream peek(F look) const {
    return Stream(flow_.peek(
        [look = std::move(look)](const detail::RecordView& record) { detail::call_on_value<K, V>(look, record); }));
  }

  // map(value) -> V2
  template <typename F, typename V2 = Result<F, V>>
  Stream<K, V2> map_values(F map) const {
    return Stream<K, V2>(flow_.map_values(detail::function<K, V>(std::move(map)), detail::stored<V2>({})));
  }

  // map(value, Position) -> V2, with the input record that this one stems from. Not after a table, a join of two
  // streams or a processor.
  template <typename F, typename V2 = Result<F, V, Position>>
  Stream<K, V2> with_origin(F map) const {
    return Stream<K, V2>(
        flow_.with_origin([map = std::move(map)](const detail::RecordView& record, const Position& at) {
          return detail::with<V>(record.value(), [&](const V& value) {
            return detail::to_datum(detail::call<K>(map, record, value, at));
          });
        }));
  }

  // Leaves these fields out of a JSON object.
  Stream remove(std::vector<std::string> fields) const
    requires(std::is_same_v<V, Json>)
  {
    return Stream(flow_.remove(std::move(fields), detail::stored<V>({})));
  }

  // header(value) -> std::string, Bytes, a number, or std::optional of one. Both keep all other headers as they are.
  template <typename F>
  Stream set_header(std::string name, F header) const {
    return Stream(flow_.set_header(std::move(name), detail::function<K, V>(std::move(header))));
  }
  Stream remove_headers(std::vector<std::string> names) const { return Stream(flow_.remove_headers(std::move(names))); }

  // key(value) -> K2
  template <typename F, typename K2 = Result<F, V>>
  Stream<K2, V> select_key(F key) const {
    return Stream<K2, V>(flow_.select_key(detail::function<K, V>(std::move(key)), detail::Convert<K2>::kFormat));
  }

  // map(value) -> std::pair<K2, V2>
  template <typename F, typename Pair = Result<F, V>>
  auto map(F map) const {
    return pairs<Pair>("map", [map = std::move(map)](const detail::RecordView& record) {
      return std::array<Pair, 1>{detail::call_on_value<K, V>(map, record)};
    });
  }

  // each(value) -> a container of V2
  template <typename F, typename V2 = typename Result<F, V>::value_type>
  Stream<K, V2> flat_map_values(F each) const {
    return Stream<K, V2>(flow_.flat_map_values([each = std::move(each)](const detail::RecordView& record) {
      std::vector<detail::Datum> items;
      for (auto&& item : detail::call_on_value<K, V>(each, record)) items.push_back(detail::to_datum(std::move(item)));
      return detail::Datum::list(items);
    }));
  }

  // each(value) -> a container of std::pair<K2, V2>
  template <typename F, typename Pair = typename Result<F, V>::value_type>
  auto flat_map(F each) const {
    return pairs<Pair>("flatMap", [each = std::move(each)](const detail::RecordView& record) {
      return detail::call_on_value<K, V>(each, record);
    });
  }

  // A record goes to the stream of the first `when(value)` that holds, or else to the last stream.
  template <typename... F>
  std::array<Stream, sizeof...(F) + 1> branch(F... when) const {
    const std::vector<detail::Flow> flows = flow_.branch({detail::predicate<K, V>(std::move(when))..., {}});
    return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array<Stream, sizeof...(kIndex)>{Stream(flows[kIndex])...};
    }(std::make_index_sequence<sizeof...(F) + 1>());
  }

  Stream merge(const Stream& other) const { return Stream(flow_.merge(other.flow_, detail::Key<K>::kFormat)); }

  Stream repartition(std::optional<int> partitions = {}, Partitioner<K, V> partitioner = {}) const {
    return Stream(flow_.repartition(partitions, detail::partitioner(std::move(partitioner))));
  }

  // Per key, drops a record whose id(value) was let through within that time.
  template <typename F>
  Stream dedupe(F id, Duration within, const StoreOptions& store = {}) const {
    return Stream(flow_.dedupe(detail::function<K, V>(std::move(id)), within, store));
  }

  // Gives the records in event-time order. Each waits until stream time is `grace` past it. One that is later than that
  // is dropped and counted, and written to `late_topic` if there is one.
  Stream sort(Duration grace, const std::string& late_topic = {}, const StoreOptions& store = {}) const {
    return Stream(flow_.sort(grace, late_topic, detail::kFormats<K, V>, store));
  }

  // Keeps an S for each key, which starts as `initial`.
  //   update(S state, value) -> S, or a std::optional<S> that is empty to delete the state
  //   emit(std::optional<S> state, S previous, value) -> a container of V2
  template <typename S, typename Update, typename Emit,
            typename V2 = typename Result<Emit, std::optional<S>, S, V>::value_type>
  Stream<K, V2> stateful(S initial, Update update, Emit emit, StoreOptions store = {}) const {
    return Stream<K, V2>(flow_.stateful(detail::stateful<K, V>(std::move(initial), std::move(update), std::move(emit)),
                                        detail::stored<S>(std::move(store))));
  }
  // The same, and a key that has been silent for `timeout` loses its state.
  //   expire(S state) -> a container of V2
  template <typename S, typename Update, typename Emit, typename Expire,
            typename V2 = typename Result<Emit, std::optional<S>, S, V>::value_type>
  Stream<K, V2> stateful(S initial, Update update, Emit emit, Timeout timeout, Expire expire,
                         StoreOptions store = {}) const {
    static_assert(std::is_same_v<typename detail::Key<K>::template Like<int>, int>,
                  "a time-out has no window; call select_key first");
    static_assert(std::is_same_v<typename Result<Expire, S>::value_type, V2>,
                  "`emit` and `expire` must give values of one type");
    detail::AnyStateful step = detail::stateful<K, V>(std::move(initial), std::move(update), std::move(emit));
    step.timeout = {timeout.after, timeout.clock,
                    [expire = std::move(expire)](const detail::RecordView& record, const detail::Datum& state) {
                      return detail::list_of(detail::call<K>(expire, record, detail::Convert<S>::from(state)));
                    }};
    return Stream<K, V2>(flow_.stateful(std::move(step), detail::stored<S>(std::move(store))));
  }

  // Asks an HTTP service about each record, many at a time, and keeps their order. A request may be made more than
  // once, and so may the call of `request`.
  //
  // request(value) -> CallRequest; take(value, CallResponse) -> V2
  template <typename Request, typename Take, typename V2 = Result<Take, V, CallResponse>>
  Stream<K, V2> call(const Call& service, Request request, Take take) const {
    return Stream<K, V2>(flow_.ask(
        service,
        [request = std::move(request)](const detail::RecordView& record) -> CallRequest {
          return detail::call_on_value<K, V>(request, record);
        },
        [take = std::move(take)](const detail::RecordView& record, const CallResponse& response) {
          return detail::with<V>(record.value(), [&](const V& value) {
            return detail::to_datum(detail::call<K>(take, record, value, response));
          });
        }));
  }

  // P is a Processor, which each task constructs from its Context and `arguments`. No repartition comes before it.
  template <typename P, typename... Arguments>
  auto process(const ProcessorOptions& options = {}, Arguments... arguments) const {
    return Stream<typename P::OutputKey, typename P::OutputValue>(
        flow_.process(detail::maker<P>(std::move(arguments)...), options, detail::Key<typename P::OutputKey>::kFormat));
  }

  void to(std::string topic) const { to(Sink<K, V>{std::move(topic)}); }
  void to(Sink<K, V> sink) const { flow_.to(detail::erased(std::move(sink))); }

  Table<K, V> to_table(StoreOptions store = {}) const {
    return Table<K, V>(flow_.to_table(detail::stored<V>(std::move(store))));
  }

  [[nodiscard]] GroupedStream<K, V> group_by_key() const { return GroupedStream<K, V>(flow_.group_by_key()); }

  // key(value) -> K2
  template <typename F, typename K2 = Result<F, V>>
  GroupedStream<K2, V> group_by(F key) const {
    return GroupedStream<K2, V>(
        flow_.group_by(detail::function<K, V>(std::move(key)), {}, detail::Convert<K2>::kFormat));
  }

  // join(left, right) -> R. A side that may be missing is a std::optional.
  template <typename V2, typename F>
  auto join(const Stream<K, V2>& other, JoinWindow window, F join, const StoreOptions& store = {}) const {
    return join_streams<V, V2>(other.flow_, JoinType::kInner, window, std::move(join), store);
  }
  template <typename V2, typename F>
  auto left_join(const Stream<K, V2>& other, JoinWindow window, F join, const StoreOptions& store = {}) const {
    return join_streams<V, std::optional<V2>>(other.flow_, JoinType::kLeft, window, std::move(join), store);
  }
  template <typename V2, typename F>
  auto outer_join(const Stream<K, V2>& other, JoinWindow window, F join, const StoreOptions& store = {}) const {
    return join_streams<std::optional<V>, std::optional<V2>>(other.flow_, JoinType::kOuter, window, std::move(join),
                                                             store);
  }

  template <typename V2, typename F>
  auto join(const Table<K, V2>& table, F join) const {
    return look_up<V2>(table.flow_, JoinType::kInner, {}, std::move(join));
  }
  template <typename V2, typename F>
  auto left_join(const Table<K, V2>& table, F join) const {
    return look_up<std::optional<V2>>(table.flow_, JoinType::kLeft, {}, std::move(join));
  }

  // With a table that has history: each record waits `grace` for late versions.
  template <typename V2, typename F, typename R = Result<F, V, V2>>
  Stream<K, R> join(const Table<K, V2>& table, Duration grace, F join, const StoreOptions& store = {}) const {
    return Stream<K, R>(
        flow_.look_up_after(table.flow_, JoinType::kInner, grace, detail::joiner<K, V, V2, R>(std::move(join)), store));
  }
  template <typename V2, typename F, typename R = Result<F, V, std::optional<V2>>>
  Stream<K, R> left_join(const Table<K, V2>& table, Duration grace, F join, const StoreOptions& store = {}) const {
    return Stream<K, R>(flow_.look_up_after(table.flow_, JoinType::kLeft, grace,
                                            detail::joiner<K, V, std::optional<V2>, R>(std::move(join)), store));
  }

  // key(value) -> K2, or an optional one
  template <typename K2, typename V2, typename KeyOf, typename F>
  auto join(const GlobalTable<K2, V2>& table, KeyOf key, F join) const {
    return look_up<V2>(table.flow_, JoinType::kInner, detail::function<K, V>(std::move(key)), std::move(join));
  }
  template <typename K2, typename V2, typename KeyOf, typename F>
  auto left_join(const GlobalTable<K2, V2>& table, KeyOf key, F join) const {
    return look_up<std::optional<V2>>(table.flow_, JoinType::kLeft, detail::function<K, V>(std::move(key)),
                                      std::move(join));
  }

 private:
  template <typename, typename>
  friend class Stream;

  template <typename Pair, typename F, typename K2 = std::decay_t<typename Pair::first_type>>
  auto pairs(const char* kind, F each) const {
    const auto list = [each = std::move(each)](const detail::RecordView& record) {
      std::vector<detail::Datum> items;
      for (auto&& [key, value] : each(record)) {
        items.push_back(detail::Datum::list({detail::to_datum(std::move(key)), detail::to_datum(std::move(value))}));
      }
      return detail::Datum::list(items);
    };
    return Stream<K2, typename Pair::second_type>(flow_.flat_map(kind, list, detail::Convert<K2>::kFormat));
  }

  template <typename Left, typename Right, typename F, typename R = Result<F, Left, Right>>
  Stream<K, R> join_streams(const detail::Flow& other, JoinType type, JoinWindow window, F join,
                            const StoreOptions& store) const {
    return Stream<K, R>(
        flow_.join_streams(other, type, window, detail::joiner<K, Left, Right, R>(std::move(join)), store));
  }

  template <typename Right, typename F, typename R = Result<F, V, Right>>
  Stream<K, R> look_up(const detail::Flow& table, JoinType type, detail::Function key, F join) const {
    return Stream<K, R>(flow_.look_up(table, type, std::move(key), detail::joiner<K, V, Right, R>(std::move(join))));
  }

  detail::Flow flow_;
};

template <typename K, typename V>
class Table {
  template <typename F, typename... Arguments>
  using Result = detail::ResultOf<K, F, Arguments...>;
  using JoinType = detail::JoinType;

 public:
  explicit Table(detail::Flow flow) : flow_(std::move(flow)) {}

  // Names the next step, and so its stores and internal topics.
  [[nodiscard]] Table named(std::string name) const { return Table(flow_.named(std::move(name))); }

  template <typename F>
  Table filter(F keep, StoreOptions store = {}) const {
    return Table(flow_.filter(detail::predicate<K, V>(std::move(keep)), detail::stored<V>(std::move(store))));
  }

  template <typename F, typename V2 = Result<F, V>>
  Table<K, V2> map_values(F map, StoreOptions store = {}) const {
    return Table<K, V2>(flow_.map_values(detail::function<K, V>(std::move(map)), detail::stored<V2>(std::move(store))));
  }

  // Leaves these fields out of a JSON object.
  Table remove(std::vector<std::string> fields, StoreOptions store = {}) const
    requires(std::is_same_v<V, Json>)
  {
    return Table(flow_.remove(std::move(fields), detail::stored<V>(std::move(store))));
  }

  // A table of what a processor makes of each change. P takes a std::optional value, since it sees deletes too, and
  // forwards records of the same key. Unlike in Kafka Streams, a lookup reads `store` and never runs P again.
  template <typename P, typename... Arguments>
  auto transform_values(ProcessorOptions options = {}, StoreOptions store = {}, Arguments... arguments) const {
    static_assert(std::is_same_v<typename P::InputValue, std::optional<V>>, "P's input value must be std::optional<V>");
    options.keeps_key = true;
    using V2 = typename detail::WithoutOptional<typename P::OutputValue>::Type;
    return to_stream()
        .template process<P>(options, std::move(arguments)...)
        .template as<K, V2>()
        .to_table(std::move(store));
  }

  // key(value) -> K2. A windowed table's rows stay in their windows.
  template <typename F, typename K2 = Result<F, V>>
  auto group_by(F key) const {
    return GroupedTable<typename detail::Key<K>::template Like<K2>, V>(
        flow_.group_by(detail::function<K, V>(std::move(key)), {}, detail::Convert<K2>::kFormat));
  }
  // map(value) -> V2
  template <typename F, typename Map, typename K2 = Result<F, V>>
  auto group_by(F key, Map map) const {
    return GroupedTable<typename detail::Key<K>::template Like<K2>, Result<Map, V>>(flow_.group_by(
        detail::function<K, V>(std::move(key)), detail::function<K, V>(std::move(map)), detail::Convert<K2>::kFormat));
  }

  Table suppress_until_window_closes(const StoreOptions& store = {}) const { return Table(flow_.suppress({}, store)); }
  Table suppress_for(Duration time_limit, const StoreOptions& store = {}) const {
    return Table(flow_.suppress(time_limit, store));
  }

  Stream<K, V> to_stream() const { return Stream<K, V>(flow_.to_stream()); }

  // join(left, right) -> R. A side that may be missing is a std::optional.
  template <typename V2, typename F>
  auto join(const Table<K, V2>& other, F join, StoreOptions store = {}) const {
    return join_tables<V, V2>(other.flow_, JoinType::kInner, {}, std::move(join), std::move(store));
  }
  template <typename V2, typename F>
  auto left_join(const Table<K, V2>& other, F join, StoreOptions store = {}) const {
    return join_tables<V, std::optional<V2>>(other.flow_, JoinType::kLeft, {}, std::move(join), std::move(store));
  }
  template <typename V2, typename F>
  auto outer_join(const Table<K, V2>& other, F join, StoreOptions store = {}) const {
    return join_tables<std::optional<V>, std::optional<V2>>(other.flow_, JoinType::kOuter, {}, std::move(join),
                                                            std::move(store));
  }

  // key(value) -> K2, or an optional one. `partitioner` is that of the other table's producer, if it has its own.
  template <typename K2, typename V2, typename KeyOf, typename F>
  auto join_by_foreign_key(const Table<K2, V2>& other, KeyOf key, F join, StoreOptions store = {},
                           std::type_identity_t<KeyPartitioner<K2>> partitioner = {}) const {
    return join_tables<V, V2>(other.flow_, JoinType::kInner, detail::function<K, V>(std::move(key)), std::move(join),
                              std::move(store), detail::key_partitioner<K2>(std::move(partitioner)));
  }
  template <typename K2, typename V2, typename KeyOf, typename F>
  auto left_join_by_foreign_key(const Table<K2, V2>& other, KeyOf key, F join, StoreOptions store = {},
                                std::type_identity_t<KeyPartitioner<K2>> partitioner = {}) const {
    return join_tables<V, std::optional<V2>>(other.flow_, JoinType::kLeft, detail::function<K, V>(std::move(key)),
                                             std::move(join), std::move(store),
                                             detail::key_partitioner<K2>(std::move(partitioner)));
  }

 private:
  template <typename, typename>
  friend class Stream;
  template <typename, typename>
  friend class Table;

  template <typename Left, typename Right, typename F, typename R = Result<F, Left, Right>>
  Table<K, R> join_tables(const detail::Flow& other, JoinType type, detail::Function key, F join, StoreOptions store,
                          detail::AnyPartitioner partitioner = {}) const {
    return Table<K, R>(flow_.join_tables(other, type, std::move(key),
                                         detail::joiner<K, Left, Right, R>(std::move(join)),
                                         detail::stored<R>(std::move(store)), std::move(partitioner)));
  }

  detail::Flow flow_;
};

// An app's flows. `flow` names what starts at a source: its steps' stores and topics, and its tasks.
class Topology {
 public:
  // Without a registry, topics that have a Schema hold JSON, as a TestDriver needs.
  Topology();
  // For an App whose sources or sinks have a Schema. Contacts nothing. Throws std::invalid_argument.
  explicit Topology(const SchemaRegistry& registry);
  Topology(Topology&& other) noexcept;
  Topology& operator=(Topology&& other) noexcept;
  ~Topology();

  template <typename K, typename V>
  Stream<K, V> stream(std::string flow, Source<K, V> source) {
    return Stream<K, V>(add(detail::SourceKind::kStream, std::move(flow), detail::erased(std::move(source)), {}));
  }
  template <typename K, typename V>
  Table<K, V> table(std::string flow, Source<K, V> source, const StoreOptions& store = {}) {
    return Table<K, V>(add(detail::SourceKind::kTable, std::move(flow), detail::erased(std::move(source)), store));
  }
  template <typename K, typename V>
  GlobalTable<K, V> global_table(std::string flow, Source<K, V> source, const StoreOptions& store = {}) {
    return GlobalTable<K, V>(
        add(detail::SourceKind::kGlobalTable, std::move(flow), detail::erased(std::move(source)), store));
  }
  // Stores only keep(value) -> V2 of each row; an empty std::optional<V2> leaves the row out. Every worker calls it for
  // every row, so it must depend on nothing else. When it changes, give the store a new name.
  template <typename K, typename V, typename F,
            typename V2 = typename detail::WithoutOptional<detail::ResultOf<K, F, V>>::Type>
  GlobalTable<K, V2> global_table_of(std::string flow, Source<K, V> source, F keep, const StoreOptions& store = {}) {
    detail::AnySource any = detail::erased(std::move(source));
    any.keep_of_row = detail::function<K, V>(std::move(keep));
    return GlobalTable<K, V2>(add(detail::SourceKind::kGlobalTable, std::move(flow), std::move(any), store));
  }

  // An entry of spec.params: a string or a Secret's key as it is, and any other value as JSON. A command that processes
  // no records, such as `describe`, has an empty string for a Secret's key. Throws std::invalid_argument if there is
  // none.
  [[nodiscard]] std::string param(const std::string& name) const;
  // For an App or a TestDriver, which have no manifest.
  void set_param(const std::string& name, const std::string& value);

  // Decides record by record, in place of `onError`'s action. Threads call it at once.
  void on_error(std::function<ErrorAction(const Failure&)> handler);

  // Its sub-topologies, stores and internal topics.
  [[nodiscard]] std::string describe(const std::string& application_id) const;

 private:
  friend struct detail::Access;
  struct Impl;
  detail::Flow add(detail::SourceKind kind, std::string flow, detail::AnySource source, const StoreOptions& store);
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace
