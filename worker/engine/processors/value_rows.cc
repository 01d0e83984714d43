#include "worker/engine/processors/value_rows.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/sliced.h"
#include "worker/serde/keys.h"

namespace millrace::processors {
namespace {

// What keys start with. A SlicedProcessor has 'b'.
constexpr std::string_view kCounter = "n";
constexpr char kSet = 's';
constexpr char kSighting = 't';
constexpr char kLease = 'x';

constexpr std::size_t kAll = std::numeric_limits<std::size_t>::max();

std::string lease_key(Millis time, std::int64_t number) {
  std::string key = queue_key(kLease, time);
  append_big_endian(key, number);
  return key;
}

}  // namespace

ValueRows::ValueRows(Context& context, const StoreSpec& spec, const EntryStore& groups)
    : store_(context, spec), groups_(groups) {}

Millis ValueRows::time_of(const std::optional<Window>& window) const {
  if (!window || !store_.timed()) return 0;
  return groups_.definition().schema().id_of({}, {window->start, window->end}).time;
}

std::int64_t ValueRows::next_number(Millis time, std::int64_t first) {
  const EntrySlot counter = slot_at(kCounter, time);
  const Value& last = counter.value().value;
  const std::int64_t number = last.is_null() ? first : unpack(last, 1)[0].as_int() + 1;
  stage(counter, pack({Value::integer(number)}));
  return number;
}

std::string_view ValueRows::key_of(const RowSet& set, std::string_view row) {
  key_.assign(1, kSet);
  // Windows that share a segment sort by key first, and would otherwise lie among each other's rows.
  if (store_.timed()) append_big_endian(key_, set.time);
  append_big_endian(key_, set.number);
  return key_ += row;
}

EntrySlot ValueRows::slot_at(std::string_view key, Millis time) {
  return store_.timed() ? store_.slot(key, Window{time, time}) : store_.slot(key);
}

EntryScan ValueRows::scan(const RowSet& set, std::string_view prefix, std::string_view from) {
  const std::string within(key_of(set, prefix));
  const std::string_view first = key_of(set, from);
  return store_.timed() ? store_.scan_in_window(set.time, within, first) : store_.scan(within, first);
}

void ValueRows::stage(const EntrySlot& slot, Value value, const RowSet& set, std::string_view row) {
  staged_.push_back({slot, std::exchange(slot.value().value, std::move(value)), set, std::string(row)});
}

void ValueRows::put(const RowSet& set, std::string_view row, const Value& value) {
  const std::string_view key = key_of(set, row);
  Value stored = value.is(expr::Kind::kOpaque) || value.is_null() ? value : store_.storable(key, value);
  stage(slot_at(key, set.time), std::move(stored), set, row);
}

std::vector<std::string> ValueRows::saved_rows(const RowSet& set, std::string_view prefix, std::string_view from,
                                               std::size_t most) {
  const std::size_t row_starts = key_of(set, {}).size();
  std::vector<std::string> rows;
  EntryScan found = scan(set, prefix, from);
  while (rows.size() < most) {
    const EntryItem* item = found.next();
    if (item == nullptr) break;
    if (!item->value.value.is_null()) rows.push_back(item->key.substr(row_starts));
  }
  return rows;
}

std::vector<std::string> ValueRows::all_rows(const RowSet& set) {
  std::vector<std::string> rows = saved_rows(set, {}, {}, kAll);
  for (const Staged& change : staged_) {
    if (change.set == set && !change.slot.exists() && !change.slot.value().empty()) rows.push_back(change.row);
  }
  std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

void ValueRows::copy_saved(const RowSet& from, const RowSet& to) {
  const std::size_t earlier = staged_.size();
  for (const std::string& row : saved_rows(from, {}, {}, kAll)) put(to, row, without_object(get(from, row)));
  for (std::size_t index = earlier; index-- > 0;) {
    if (staged_[index].set != from) continue;
    const std::string row = staged_[index].row;
    put(to, row, without_object(staged_[index].before));
  }
}

void ValueRows::put_sighting(std::string_view name, Millis time) {
  stage(slot_at(kSighting + std::string(name), time), Value::boolean(true));
}

std::optional<Millis> ValueRows::nearest_sighting(std::string_view name, Millis from, Millis to,
                                                  state::Direction direction) const {
  EntryScan sightings = store_.scan_windows(kSighting + std::string(name), from, to, direction);
  const EntryItem* nearest = sightings.next();
  return nearest == nullptr ? std::nullopt : std::optional(nearest->time);
}

void ValueRows::put_lease(const RowSet& set, std::string_view group, Millis time) {
  const std::string key = lease_key(time, set.number);
  stage(store_.slot(key), store_.storable(key, Value::borrowed_bytes(group)));
  first_lease_ = std::min(first_lease_, time);
}

void ValueRows::undo_to(std::size_t staged) {
  for (; staged_.size() > staged; staged_.pop_back())
    staged_.back().slot.value().value = std::move(staged_.back().before);
}

void ValueRows::save(Millis timestamp) {
  for (const Staged& change : staged_) {
    if (!change.slot.value().empty()) {
      change.slot.save(timestamp);
    } else if (change.slot.exists()) {
      change.slot.erase(timestamp);
    }
  }
  // Hundreds of tasks must not each keep the room for their largest merge.
  constexpr std::size_t kMostKept = 256;
  staged_.clear();
  if (staged_.capacity() > kMostKept) staged_.shrink_to_fit();
}

bool ValueRows::erase_set(const RowSet& set, Millis timestamp, std::size_t& turns) {
  EntryScan rows = scan(set, {}, {});
  while (const EntryItem* row = rows.next()) {
    if (turns == 0) return false;
    --turns;
    store_.put(std::string(row->key), {}, {}, timestamp);
  }
  return true;
}

bool ValueRows::expire(const FindOwner& find_owner, Millis timestamp, std::size_t& turns) {
  EntryScan leases = store_.scan(std::string(1, kLease), queue_key(kLease, first_lease_));
  Millis first_renewed = state::kLatest;
  while (const EntryItem* lease = leases.next()) {
    const std::string key = lease->key;
    const Millis time = queue_position(key);
    first_lease_ = std::min(time, first_renewed);
    if (time >= groups_.expired_before()) return true;
    if (turns == 0) return false;
    const Value group = lease->value.value;
    const RowSet set{.number = read_big_endian<std::int64_t>(std::string_view(key).substr(kQueueKeySize))};
    if (const std::optional<Millis> end = find_owner(group.text(), time, set)) {
      store_.put(lease_key(*end, set.number), {}, group, timestamp);
      first_renewed = std::min(first_renewed, *end);
    } else if (!erase_set(set, timestamp, turns)) {
      return false;
    }
    store_.put(key, {}, {}, timestamp);
    if (turns > 0) --turns;
  }
  first_lease_ = first_renewed;
  return true;
}

std::string_view identity_of(const Value& value, std::string& scratch) {
  scratch.clear();
  serde::exact_format()->encode(serde::canonical_key(value), scratch);
  return scratch;
}

std::string short_name(std::string_view bytes) {
  constexpr std::size_t kLongestKept = 128;
  if (bytes.size() <= kLongestKept) return 'v' + std::string(bytes);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return 'w' + std::string(digest.begin(), digest.end());
}

}  // namespace millrace::processors
