#include "worker/state/engines/packed_table.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

namespace millrace::state {
namespace {

// Holds additions to an index back until the memory that they go to has been fetched.
template <typename Add>
class DelayedAdditions {
 public:
  explicit DelayedAdditions(Add add) : add_(std::move(add)) {}

  template <typename Index>
  void push(const Index& index, std::uint64_t hash, PackedLog::Ref ref) {
    index.prefetch(hash);
    held_[size_++] = {hash, ref};
    if (size_ == held_.size()) flush();
  }
  void flush() {
    for (std::size_t at = 0; at < size_; ++at) add_(held_[at].first, held_[at].second);
    size_ = 0;
  }

 private:
  Add add_;
  std::array<std::pair<std::uint64_t, PackedLog::Ref>, 32> held_;
  std::size_t size_ = 0;
};

}  // namespace

ScanRange::ScanRange(std::string_view from, std::string_view to, Direction direction)
    : from(from), to(to), direction(direction) {
  const std::string_view prefix = shared_prefix(from);
  if (!prefix.empty() && to.starts_with(prefix)) prefix_hash = hash_key(prefix);
}

PackedTable::Row PackedTable::find(std::string_view key, std::uint64_t hash) const {
  const Ref* const found = by_key_.find(hash, [&](Ref ref) { return log_.row(ref).key == key; });
  return found == nullptr ? Row() : log_.row(*found);
}

bool PackedTable::hides(std::string_view key) const {
  return std::ranges::any_of(erased_ranges_, [&](const KeyRange& each) { return each.from <= key && key < each.to; });
}

bool PackedTable::hides(const ScanRange& range) const {
  return std::ranges::any_of(erased_ranges_,
                             [&](const KeyRange& each) { return each.from <= range.from && range.to <= each.to; });
}

void PackedTable::put(std::string_view key, std::uint64_t hash, NullableBytes value) {
  Ref* const found = by_key_.find(hash, [&](Ref ref) { return log_.row(ref).key == key; });
  if (found == nullptr) return by_key_.add(hash, log_.append(key, value, time_of(key)));
  const Row old = log_.row(*found);
  if (old.kind == Kind::kValue && value && old.value.size() == value->size()) return log_.overwrite(*found, *value);
  if (old.kind != Kind::kGone) log_.remove(*found);
  *found = log_.append(key, value, time_of(key));
}

void PackedTable::forget(std::string_view key, std::uint64_t hash) {
  const Ref* const found = by_key_.find(hash, [&](Ref ref) { return log_.row(ref).key == key; });
  if (found != nullptr && log_.row(*found).kind != Kind::kGone) log_.remove(*found);
}

void PackedTable::erase_range(std::string_view from, std::string_view to) {
  log_.read({}, [&](Ref ref, const Row& row) {
    if (from <= row.key && row.key < to) log_.remove(ref);
  });
  // A store's segments expire in turn, so it is left with one range for its entries and one for its index.
  KeyRange joined{std::string(from), std::string(to)};
  std::erase_if(erased_ranges_, [&](const KeyRange& each) {
    if (each.to < from || to < each.from) return false;
    joined = {std::min(joined.from, each.from), std::max(joined.to, each.to)};
    return true;
  });
  erased_ranges_.push_back(std::move(joined));
}

std::size_t PackedTable::end_batch() {
  constexpr std::size_t kWorthCompacting = 2048;
  const std::size_t live = log_.live_bytes(expired_before_.value_or(kEarliest));
  if (log_.used_bytes() - live > std::max(live, kWorthCompacting)) compact();
  update_charge();
  return charge_.bytes();
}

void PackedTable::compact() {
  in_order_.clear();
  by_prefix_ = {};
  by_prefix_covers_ = in_order_covers_ = {};
  by_key_ = {};
  by_key_.reserve(log_.rows() / 2);  // Many of them may have expired.
  DelayedAdditions additions([this](std::uint64_t hash, Ref ref) { by_key_.add(hash, ref); });
  std::exchange(log_, {}).drain(expired_before_.value_or(kEarliest), [&](Ref /*old*/, const Row& row) {
    if (has_expired(row.key)) return;
    const NullableBytes value = row.kind == Kind::kValue ? NullableBytes(row.value) : std::nullopt;
    additions.push(by_key_, hash_key(row.key), log_.append(row.key, value, time_of(row.key)));
  });
  additions.flush();
}

void PackedTable::update_charge() const {
  constexpr std::size_t kBytesPerOrderedRow = 7;
  charge_.set(sizeof(*this) + log_.bytes() + by_key_.bytes() + by_prefix_.bytes() +
              (in_order_.size() * kBytesPerOrderedRow));
}

std::vector<SortedRef> PackedTable::sorted_rows_from(PackedLog::Position position) const {
  std::vector<SortedRef> rows;
  if (position == PackedLog::Position()) rows.reserve(log_.rows());
  log_.read(position, [&](Ref ref, const Row& row) {
    if (!has_expired(row.key)) rows.push_back({.ref = ref});
  });
  sort_by_key(rows, log_);
  return rows;
}

const GroupIndex& PackedTable::by_prefix() const {
  const std::scoped_lock lock(indexing_);
  if (by_prefix_covers_ == log_.end()) return by_prefix_;
  if (expired_before_) by_prefix_.reserve(log_.rows());  // Every entry of a timed store has a prefix.
  DelayedAdditions additions([this](std::uint64_t hash, Ref ref) {
    by_prefix_.add(hash, ref, [this](Ref member) { return log_.row(member).kind == Kind::kGone; });
  });
  log_.read(by_prefix_covers_, [&](Ref ref, const Row& row) {
    const std::string_view prefix = shared_prefix(row.key);
    if (!prefix.empty()) additions.push(by_prefix_, hash_key(prefix), ref);
  });
  additions.flush();
  by_prefix_covers_ = log_.end();
  update_charge();
  return by_prefix_;
}

const PackedTable::Ordered& PackedTable::in_order() const {
  const std::scoped_lock lock(indexing_);
  if (in_order_covers_ == log_.end()) return in_order_;
  auto at = in_order_.end();
  for (const SortedRef& row : sorted_rows_from(in_order_covers_)) {
    at = in_order_.insert(at, row.ref);
    if (*at != row.ref) at = in_order_.insert(in_order_.erase(at), row.ref);  // That key's earlier row is gone.
    ++at;
  }
  in_order_covers_ = log_.end();
  update_charge();
  return in_order_;
}

PackedTable::Cursor::Cursor(const PackedTable& table, const ScanRange& range) : log_(table.log_), range_(range) {
  if (!range.prefix_hash || !list_group(table)) {
    ordered_ = &table.in_order();
    next_ = ordered_->lower_bound(range.direction == Direction::kForward ? range.from : range.to);
  }
  advance();
}

// Returns false if the rows with the range's prefix are too many for that.
bool PackedTable::Cursor::list_group(const PackedTable& table) {
  const GroupIndex::Group group = table.by_prefix().find(*range_.prefix_hash);
  if (group.crowded()) return false;
  const bool forward = range_.direction == Direction::kForward;
  for (std::size_t member = 0; member < group.size; ++member) {
    const Row row = log_.row(group.members[member]);
    if (row.kind == Kind::kGone || row.key < range_.from || row.key >= range_.to) continue;
    std::size_t at = listed_.size++;
    for (; at > 0 && (log_.row(listed_.members[at - 1]).key < row.key) == forward; --at) {
      listed_.members[at] = listed_.members[at - 1];
    }
    listed_.members[at] = group.members[member];
  }
  return true;
}

void PackedTable::Cursor::advance() {
  if (ordered_ == nullptr) {
    at_end_ = listed_.size == 0;
    if (!at_end_) row_ = log_.row(listed_.members[--listed_.size]);
  } else if (range_.direction == Direction::kForward) {
    at_end_ = next_ == ordered_->end() || (row_ = log_.row(*next_++)).key >= range_.to;
  } else {
    at_end_ = next_ == ordered_->begin() || (row_ = log_.row(*--next_)).key < range_.from;
  }
}

}  // namespace millrace::state
