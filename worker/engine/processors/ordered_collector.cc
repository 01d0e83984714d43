// The fields that choose among a grouped table's rows: `min`, `max`, `minBy`, `maxBy`, `first`, `last`, `topN`,
// `bottomN` and `collect`. Each of the table's rows has a place, which names a row that holds its value, and an index
// row that leads from its id to that place. Places sort best first.
//
// One more row, the head, lists the first places: those of the result, and some to spare. So most updates are a few
// lookups, and only every few losses from the head cost a scan. That starts behind the head, and so does not cross the
// tombstones that a rising maximum leaves. If the row has no room for all of the result's places, each update scans for
// the rest.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/collector.h"
#include "worker/engine/processors/order_key.h"

namespace millrace::processors {
namespace {

constexpr std::string_view kHeadRow = "h";
constexpr std::string_view kIndexRows = "i";
constexpr std::string_view kPlaces = "o";
constexpr std::size_t kSparePlaces = 7;
// At most what the head's row takes for each place beside its text, and for all else.
constexpr std::size_t kPlaceOverhead = 5;
constexpr std::size_t kHeadOverhead = 64;

std::string index_row(std::uint64_t row_id) {
  std::string row(kIndexRows);
  append_big_endian(row, row_id);
  return row;
}

// The key's first byte stays as it is, for `require_comparable`.
std::string place_of(std::string_view key, bool descending, std::int64_t tie_breaker) {
  std::string place(kPlaces);
  place += key.front();
  const auto append = [&](char byte) { place += descending ? static_cast<char>(~byte) : byte; };
  for (const char byte : key.substr(1)) {
    append(byte);
    if (byte == '\0') append('\xff');
  }
  append('\0');
  append('\0');
  append_big_endian(place, tie_breaker);
  return place;
}

bool sorts_before(const Value& place, std::string_view other) { return place.text() < other; }

class OrderedCollector final : public Collector {
 public:
  OrderedCollector(const Field& field, Collecting& shared) : field_(field), shared_(shared), rows_(*shared.rows) {
    using enum FieldKind;
    const FieldKind kind = field.kind;
    latest_first_ = kind == kLast || kind == kCollect;
    by_time_ = latest_first_ || kind == kFirst;
    descending_ = latest_first_ || kind == kMax || kind == kMaxBy || kind == kTopN;
    gives_list_ = kind == kTopN || kind == kBottomN || kind == kCollect;
  }

  void add(const Record& record, const Value& value, State& state) override {
    // It crossed the repartition topic before the app had such a field, so it counts as one of the rows before that.
    if (record.row_id == 0) return;
    const Value by = by_time_    ? Value::integer(record.timestamp)
                     : field_.by ? without_optional(field_.by(record))
                                 : value;
    if (by.is_null()) return;
    const std::string key = order_key(by);
    const RowSet set = shared_.ensure_set(state, record.window);
    const Value stored = rows_.get(set, kHeadRow);
    const std::span<const Value> places = places_in(stored);
    if (!places.empty()) require_comparable(by, key, places.front().text().substr(kPlaces.size()));
    const std::int64_t number = rows_.next_number(set.time);
    const std::string place = place_of(key, descending_, latest_first_ ? ~number : number);
    const Value kept = field_.by || by_time_ ? value.owned() : value.resolved().owned();
    rows_.put(set, place, kept);
    rows_.put(set, index_row(record.row_id), Value::borrowed_bytes(place));
    if (!lists_all(stored) && is_behind_result(place, places, state)) return;

    Head head = head_of(stored, state);
    refill(set, head, {});
    const auto at = std::lower_bound(head.places.begin(), head.places.end(), place, sorts_before);
    const auto index = static_cast<std::size_t>(at - head.places.begin());
    if (index < head.places.size() || head.lists_all) {
      head.places.insert(at, Value::bytes(place));
      if (index <= head.values.size())
        head.values.insert(head.values.begin() + static_cast<std::ptrdiff_t>(index), kept);
    }
    keep(set, head, state);
  }

  bool withdraw(const Record& change, State& state) override {
    still_shown_ = std::numeric_limits<std::size_t>::max();
    const std::optional<RowSet> set = shared_.set_of(state, change.window);
    const std::string index_name = index_row(change.row_id);
    const Value place = set ? rows_.get(*set, index_name) : Value();
    if (place.is_null()) return false;
    rows_.put(*set, index_name, {});
    rows_.put(*set, place.text(), {});
    const Value stored = rows_.get(*set, kHeadRow);
    const std::span<const Value> places = places_in(stored);
    if (places.empty()) return true;
    if (is_behind_result(place.text(), places, state)) return true;

    Head head = head_of(stored, state);
    const auto find_place = [&] {
      return std::lower_bound(head.places.begin(), head.places.end(), place.text(), sorts_before);
    };
    if (!sorts_before(places.back(), place.text())) head.places.erase(find_place());
    refill(*set, head, places.back().text());
    const std::ptrdiff_t index = find_place() - head.places.begin();
    if (index < std::ssize(head.values)) head.values.erase(head.values.begin() + index);
    still_shown_ = shown_in(state);
    if (std::cmp_less(index, still_shown_)) --still_shown_;
    keep(*set, head, state);
    return true;
  }

  [[nodiscard]] std::optional<Value> without_promoted(const State& state) const override {
    if (shown_in(state) <= still_shown_) return std::nullopt;
    if (!gives_list_) return Value();
    const Value list = state.result.resolved();
    const std::span<const Value> best =
        latest_first_ ? list.items().last(still_shown_) : list.items().first(still_shown_);
    return Value::list({best.begin(), best.end()}).owned();
  }

 private:
  // It is stored as a list: `lists_all`, then the places.
  struct Head {
    bool lists_all = true;
    std::vector<Value> places;
    std::vector<Value> values;  // Of the first places, as far as they are known.
  };

  static bool lists_all(const Value& stored) { return stored.is_null() || stored.items().front().as_bool(); }
  static std::span<const Value> places_in(const Value& stored) {
    return stored.is_null() ? std::span<const Value>() : stored.items().subspan(1);
  }

  // It differs from the limit also where the app has changed that, and where the entry had no room for a value.
  [[nodiscard]] std::size_t shown_in(const State& state) const {
    if (gives_list_) return state.result.resolved().items().size();
    return state.result.is_null() ? 0 : 1;
  }

  // Whether a row with that place changes neither the result nor the head, which has these places.
  [[nodiscard]] bool is_behind_result(std::string_view place, std::span<const Value> places, const State& state) const {
    return shown_in(state) == field_.limit && places.size() >= field_.limit && sorts_before(places.back(), place);
  }

  [[nodiscard]] Head head_of(const Value& stored, const State& state) const {
    const std::span<const Value> places = places_in(stored);
    Head head{lists_all(stored), {places.begin(), places.end()}};
    if (!gives_list_) return head;
    const Value values = state.result.resolved();
    head.values.assign(values.items().begin(), values.items().end());
    if (latest_first_) std::ranges::reverse(head.values);
    return head;
  }

  // The head has all rows up to its last place, and had those up to `known`.
  void refill(const RowSet& set, Head& head, std::string_view known) {
    if (head.lists_all || head.places.size() >= field_.limit) return;
    if (known.empty()) known = head.places.empty() ? kPlaces : head.places.back().text();
    const std::size_t wanted = field_.limit + kSparePlaces - head.places.size();
    const std::vector<std::string> found = rows_.saved_rows(set, kPlaces, std::string(known) + '\0', wanted);
    for (const std::string& place : found) head.places.push_back(Value::bytes(place));
    head.lists_all = found.size() < wanted;
  }

  // The head is only a saving, so long places must not make it too large for its row. One place always fits.
  [[nodiscard]] std::size_t places_to_keep(std::span<const Value> places) const {
    const std::size_t most = std::min(places.size(), field_.limit + kSparePlaces);
    std::size_t bytes = kHeadOverhead;
    for (std::size_t index = 0; index < most; ++index) {
      bytes += places[index].text().size() + kPlaceOverhead;
      if (index > 0 && bytes > rows_.max_row_bytes() / (index < field_.limit ? 1 : 2)) return index;
    }
    return most;
  }

  void keep(const RowSet& set, Head& head, State& state) {
    const std::size_t size = std::min(head.places.size(), field_.limit);
    while (head.values.size() < size) head.values.push_back(rows_.get(set, head.places[head.values.size()].text()));
    head.values.resize(size);
    if (gives_list_) {
      if (latest_first_) std::ranges::reverse(head.values);
      state.result = Value::take_list(head.values).owned();
    } else {
      state.result = size == 0 ? Value() : head.values.front();
    }
    if (const std::size_t kept = places_to_keep(head.places); kept < head.places.size()) {
      head.places.resize(kept);
      head.lists_all = false;
    }
    head.places.insert(head.places.begin(), Value::boolean(head.lists_all));
    rows_.put(set, kHeadRow, size == 0 ? Value() : Value::take_list(head.places));
  }

  const Field& field_;
  Collecting& shared_;
  ValueRows& rows_;
  bool latest_first_ = false;
  bool by_time_ = false;
  bool descending_ = false;
  bool gives_list_ = false;
  std::size_t still_shown_ = 0;  // How many of the result's best values were there before the last `withdraw`.
};

}  // namespace

std::unique_ptr<Collector> make_ordered_collector(const Field& field, Collecting& shared) {
  return std::make_unique<OrderedCollector>(field, shared);
}

}  // namespace millrace::processors
