#include "worker/engine/processors/held_updates.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace millrace::processors {

void LastHeaders::copy(Context& context, Headers* headers) {
  const std::span<const HeaderView> list = headers == nullptr ? std::span<const HeaderView>() : headers->list();
  if (kept_.use_count() > 1) kept_.reset();
  if (!kept_) {
    if (list.empty()) return;
    kept_ = std::make_shared<OwnedHeaders>();
    context.hold_bytes(sizeof(OwnedHeaders));
  }
  const std::size_t before = kept_->memory_bytes();
  kept_->assign(list);
  if (const std::size_t now = kept_->memory_bytes(); now > before) context.hold_bytes(now - before);
}

void save_entry(const EntrySlot& slot, CacheEntry& entry, Millis timestamp) {
  if (entry.empty()) return slot.erase(timestamp);
  slot.value().swap_content(entry);
  slot.save(timestamp);
}

HeldUpdates::HeldUpdates(Context& context, bool sends_old_values)
    : context_(context), order_time_(context.order_time()), sends_old_values_(sends_old_values) {}

void HeldUpdates::open(const EntrySlot& slot, const Value& key, const std::optional<Window>& window, Value old_value) {
  if (updates_.empty()) {
    updates_.reserve(last_size_);
    last_changes_.reserve(last_size_);
  }
  updates_.push_back({slot, key.owned(), std::move(old_value), window, slot.exists()});
  last_changes_.emplace_back();
  slot.value().held_update = static_cast<std::uint32_t>(updates_.size());
}

void HeldUpdates::replace(const EntrySlot& slot, const Value& key, const std::optional<Window>& window,
                          CacheEntry& entry, Millis timestamp) {
  CacheEntry& stored = slot.value();
  if (stored.held_update == 0) open(slot, key, window, old_value_of(stored));
  const std::uint32_t number = stored.held_update;
  save_entry(slot, entry, timestamp);
  stored.held_update = number;  // Erasing forgets it.
}

// Updates are kept by their first changes. So those that have had only one are in order, and only the rest need a sort.
std::vector<std::uint32_t> HeldUpdates::in_order() const {
  using Place = std::pair<std::uint64_t, std::uint32_t>;
  std::vector<Place> ordered;  // The last first.
  std::vector<Place> others;
  std::uint64_t least = std::numeric_limits<std::uint64_t>::max();
  for (auto index = static_cast<std::uint32_t>(last_changes_.size()); index-- > 0;) {
    const std::uint64_t number = last_changes_[index].moment.number;
    (number < least ? ordered : others).emplace_back(number, index);
    least = std::min(least, number);
  }
  std::ranges::sort(others, {}, &Place::first);

  std::vector<std::uint32_t> order;
  order.reserve(last_changes_.size());
  for (const auto& [number, index] : others) {
    for (; !ordered.empty() && ordered.back().first < number; ordered.pop_back())
      order.push_back(ordered.back().second);
    order.push_back(index);
  }
  for (; !ordered.empty(); ordered.pop_back()) order.push_back(ordered.back().second);
  return order;
}

void HeldUpdates::send_all() {
  last_size_ = updates_.size();
  if (updates_.empty()) return;
  constexpr std::size_t kPrefetchAhead = 4;
  const std::vector<std::uint32_t> order = in_order();
  const auto ahead = [&](std::size_t place) -> const Update& {
    return updates_[order[std::min(place, order.size() - 1)]];
  };
  Record change;
  for (std::size_t place = 0; place < order.size(); ++place) {
    // Most have left the processor's cache, and each of these three can be fetched only once the one before has come.
    __builtin_prefetch(&ahead(place + (3 * kPrefetchAhead)));
    __builtin_prefetch(&ahead(place + (2 * kPrefetchAhead)).slot.value());
    __builtin_prefetch(ahead(place + kPrefetchAhead).slot.value().fields.data());
    Update& update = updates_[order[place]];
    update.slot.value().held_update = 0;
    if (!update.existed && !update.slot.exists()) continue;
    const LastChange& last = last_changes_[order[place]];
    change.key = std::move(update.key);
    change.value = update.slot.value().visible();
    change.old_value = std::move(update.old_value);
    change.timestamp = update.slot.timestamp();
    change.headers = last.headers.get();
    change.window = update.window;
    const OrderTime as_changed(context_, last.moment.order_time);
    context_.forward(change);
  }
  updates_ = std::vector<Update>();
  last_changes_ = std::vector<LastChange>();
}

}  // namespace millrace::processors
