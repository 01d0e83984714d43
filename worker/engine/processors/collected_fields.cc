#include "worker/engine/processors/collected_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "worker/engine/processors/packing.h"

namespace millrace::processors {
namespace {

using topology::FieldMemory;
using State = CacheEntry::Field;

std::unique_ptr<Collector> make_collector(FieldMemory memory, const Field& field, Collecting& shared) {
  switch (memory) {
    case FieldMemory::kDistinct:
      return make_distinct_collector(field, shared);
    case FieldMemory::kSketch:
      return make_sketch_collector(shared);
    case FieldMemory::kHistogram:
      return make_percentile_collector(field, shared);
    case FieldMemory::kOrdered:
      return make_ordered_collector(field, shared);
    default:
      return make_list_collector(field, shared);
  }
}

// Null if the field passes over the record.
Value value_for(const Field& field, const Record& record) {
  if (field.where && !field.where(record)) return {};
  return without_optional(field.value(record));
}

}  // namespace

Value without_optional(const Value& value) {
  if (value.is(expr::Kind::kOptional)) return value.items().empty() ? Value() : without_optional(value.items()[0]);
  return without_object(value);
}

std::optional<RowSet> Collecting::set_of(const State& state, const std::optional<Window>& window) const {
  if (!state.working.is(expr::Kind::kInt)) return std::nullopt;
  return RowSet{rows->time_of(window), state.working.as_int()};
}

RowSet Collecting::new_set(State& state, const std::optional<Window>& window) {
  const Millis time = rows->time_of(window);
  // If the store was removed and has come back empty, old entries still name their sets. Those numbers are not reused.
  const RowSet set{time, rows->next_number(time, arrival)};
  if (opens == WindowKind::kSession) rows->put_lease(set, group, window->end);
  state.working = Value::integer(set.number);
  return set;
}

std::shared_ptr<CollectedFields> CollectedFields::make(Context& context, const Aggregate& aggregate, WindowKind opens,
                                                       EntryStore& groups) {
  const auto* fields = dynamic_cast<const FieldSet*>(aggregate.aggregation.get());
  if (fields == nullptr || !fields->needs_collectors()) return nullptr;
  return std::make_shared<CollectedFields>(context, aggregate, opens, groups);
}

CollectedFields::CollectedFields(Context& context, const Aggregate& aggregate, WindowKind opens, EntryStore& groups)
    : fields_(std::static_pointer_cast<const FieldSet>(aggregate.aggregation)),
      groups_(groups),
      grace_(aggregate.windows ? aggregate.windows->grace : 0),
      shared_(std::make_unique<Collecting>()) {
  shared_->opens = opens;
  shared_->window_size = aggregate.windows ? aggregate.windows->size : 0;
  shared_->of_table = fields_->of_table();
  shared_->slice_size = std::max<std::size_t>(1, context.slice_size());
  if (aggregate.values) shared_->rows.emplace(context, *aggregate.values, groups);
  for (std::size_t index = 0; index < fields_->fields().size(); ++index) {
    const Field& field = fields_->fields()[index];
    const FieldMemory memory = topology::memory_of(field.kind, fields_->of_table());
    if (memory != FieldMemory::kFixed) members_.push_back({index, memory, make_collector(memory, field, *shared_)});
    has_sketch_ = has_sketch_ || memory == FieldMemory::kSketch;
  }
}

CollectedFields::~CollectedFields() = default;

void CollectedFields::begin(const Record& record, std::string_view group, Millis stream_time) {
  // Counting from stream time keeps the order across restarts, with no counter to store.
  constexpr Millis kArrivalsPerMilli = 4096;
  constexpr Millis kLatestTime = Millis{1} << 50U;
  shared_->arrival = std::max(shared_->arrival + 1, std::min(stream_time, kLatestTime) * kArrivalsPerMilli);
  shared_->group = group;
  shared_->may_miss_windows = record.timestamp < stream_time - grace_;
  shared_->long_merge.reset();
}

template <typename Change>
void CollectedFields::change_each(CacheEntry& entry, const Change& change) const {
  fields_->lay_out(entry);
  for (const Member& member : members_) {
    const Field& field = fields_->fields()[member.index];
    try {
      change(member, field, entry.fields[member.index]);
    } catch (const expr::ValueError& error) {
      throw expr::ValueError(fmt::format("field {}: {}", field.name, error.what()));
    }
  }
}

void CollectedFields::start(const Record& record, CacheEntry& entry) const { fields_->start(record, entry); }

void CollectedFields::add(const Record& record, CacheEntry& entry) const {
  fields_->add(record, entry);
  change_each(entry, [&](const Member& member, const Field& field, State& state) {
    if (const Value value = value_for(field, record); !value.is_null()) member.collector->add(record, value, state);
  });
}

void CollectedFields::subtract(const Record& record, CacheEntry& entry) const {
  fields_->subtract(record, entry);
  change_each(entry, [&](const Member& member, const Field& field, State& state) {
    if (member.memory == FieldMemory::kOrdered) return;
    if (const Value value = value_for(field, record); !value.is_null())
      member.collector->subtract(record, value, state);
  });
}

void CollectedFields::merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const {
  CacheEntry later = other;
  fields_->lay_out(later);
  fields_->merge(record, entry, later);
  change_each(entry, [&](const Member& member, const Field& /*field*/, State& state) {
    const State& theirs = later.fields[member.index];
    if (state.working.is_null()) {
      state = theirs;
    } else if (!theirs.working.is_null()) {
      member.collector->merge(record, state, theirs);
    }
  });
}

bool CollectedFields::withdraw(const Record& change, CacheEntry& entry) const {
  bool was_there = false;
  change_each(entry, [&](const Member& member, const Field& /*field*/, State& state) {
    if (member.collector->withdraw(change, state)) was_there = true;
  });
  return was_there;
}

bool CollectedFields::hide_promoted(CacheEntry& entry) const {
  State* largest = nullptr;
  Value shorter;
  std::int64_t most_saved = 0;
  change_each(entry, [&](const Member& member, const Field& /*field*/, State& state) {
    const std::optional<Value> without = member.collector->without_promoted(state);
    if (!without) return;
    const auto saved = static_cast<std::int64_t>(most_encoded_bytes(state.result) - most_encoded_bytes(*without));
    if (largest != nullptr && saved <= most_saved) return;
    largest = &state;
    shorter = *without;
    most_saved = saved;
  });
  if (largest != nullptr) largest->result = shorter;
  return largest != nullptr;
}

void CollectedFields::copy_rows(const Window& from, const Window& to, CacheEntry& entry) const {
  change_each(entry, [&](const Member& member, const Field& /*field*/, State& state) {
    if (!has_rows(member.memory)) return;
    if (const auto source = shared_->set_of(state, from))
      shared_->rows->copy_saved(*source, shared_->new_set(state, to));
  });
}

void CollectedFields::undo_to(std::size_t staged) {
  if (shared_->rows) shared_->rows->undo_to(staged);
}

void CollectedFields::refuse() {
  undo_to(0);
  shared_->long_merge.reset();
}

void CollectedFields::settle(const std::optional<Window>& window, CacheEntry& entry) {
  change_each(entry, [&](const Member& member, const Field& /*field*/, State& state) {
    member.collector->settle(window, state);
  });
}

void CollectedFields::save(Millis timestamp) {
  if (shared_->rows) shared_->rows->save(timestamp);
}

void CollectedFields::merge_slice(Millis timestamp) {
  move_distinct_values(*shared_->rows, *std::exchange(shared_->long_merge, std::nullopt), shared_->slice_size);
  save(timestamp);
}

std::vector<RowSet> CollectedFields::sets_of(CacheEntry entry) const {
  std::vector<RowSet> sets;
  change_each(entry, [&](const Member& member, const Field& /*field*/, State& state) {
    if (!has_rows(member.memory)) return;
    if (const std::optional<RowSet> set = shared_->set_of(state, {})) sets.push_back(*set);
  });
  return sets;
}

bool CollectedFields::erase_expired(Millis timestamp) {
  if (!shared_->rows->may_have_expired()) return true;
  // Sessions only grow, so the one that uses a set still holds the time of its lease.
  const auto find_owner = [this](std::string_view group, Millis time, const RowSet& set) -> std::optional<Millis> {
    EntryScan sessions = groups_.scan_sessions(group, time, time);
    while (const EntryItem* session = sessions.next()) {
      if (std::ranges::count(sets_of(session->value), set) > 0) return session->time;
    }
    return std::nullopt;
  };
  std::size_t turns = shared_->slice_size;
  return shared_->rows->expire(find_owner, timestamp, turns);
}

bool CollectedFields::forget(std::string_view group, Millis timestamp) {
  const EntryItem* entry = groups_.get(group);
  if (entry == nullptr) return true;
  std::size_t turns = shared_->slice_size;
  return std::ranges::all_of(sets_of(entry->value),
                             [&](const RowSet& set) { return shared_->rows->erase_set(set, timestamp, turns); });
}

}  // namespace millrace::processors
