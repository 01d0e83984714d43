#include "worker/state/buffer/session_lists.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace millrace::state {
namespace {

constexpr std::size_t kMaxListed = 32;

using Bounds = std::pair<Millis, Millis>;  // End, then start: the order of a scan.

}  // namespace

struct SessionLists::List final : Entry {
  std::vector<Bounds> sessions;  // Sorted. Some may have expired.
  bool too_many = false;         // Then it lists none.
};

// Works from a copy of the list, and looks each session up when it gets there.
class SessionLists::ListCursor final : public Cursor {
 public:
  ListCursor(Store& store, std::string_view key, std::vector<Bounds> last_first)
      : store_(store), key_(key), left_(std::move(last_first)) {}

  const Entry* next() override {
    while (!left_.empty()) {
      const auto [end, start] = left_.back();
      left_.pop_back();
      const Entry& session = store_.find({key_, end, start}, true);
      if (session.present) return &session;
    }
    return nullptr;
  }

 private:
  Store& store_;
  std::string key_;
  std::vector<Bounds> left_;
};

SessionLists::SessionLists(Store& store, ScanAll scan_all, std::size_t& buffered_bytes)
    : store_(store), scan_all_(std::move(scan_all)), buffered_bytes_(buffered_bytes) {}

std::unique_ptr<Cursor> SessionLists::scan(std::string_view key, Millis from, Millis to, std::int64_t max_tail,
                                           Direction direction) {
  auto* list = static_cast<List*>(lists_.find({key}));
  if (list == nullptr) list = &load(key);
  lists_.touch(*list);
  if (list->too_many) return nullptr;
  std::vector<Bounds> found;
  for (const auto& [end, start] : list->sessions) {
    if (end >= from && end <= to && start <= max_tail) found.emplace_back(end, start);
  }
  if (direction == Direction::kForward) std::reverse(found.begin(), found.end());
  return std::make_unique<ListCursor>(store_, key, std::move(found));
}

void SessionLists::update(const Entry& session) {
  auto* const list = static_cast<List*>(lists_.find({session.key}));
  if (list == nullptr || list->too_many) return;
  const Bounds bounds{session.time, session.tail};
  const Millis expired_before = store_.expired_before();
  std::erase_if(list->sessions, [&](const Bounds& each) { return each == bounds || each.first < expired_before; });
  if (!session.present) return;
  list->sessions.insert(std::upper_bound(list->sessions.begin(), list->sessions.end(), bounds), bounds);
  update_size(*list);
}

SessionLists::List& SessionLists::load(std::string_view key) {
  auto list = std::make_unique<List>();
  list->key = key;
  const auto all = scan_all_(key);
  while (list->sessions.size() <= kMaxListed) {
    const Entry* const session = all->next();
    if (session == nullptr) break;
    list->sessions.emplace_back(session->time, session->tail);
  }
  auto& added = static_cast<List&>(lists_.add(std::move(list), EntryCache::hash_of({key})));
  update_size(added);
  return added;
}

void SessionLists::update_size(List& list) {
  if (list.sessions.size() > kMaxListed) {
    list.too_many = true;
    list.sessions = std::vector<Bounds>();
  }
  buffered_bytes_ += lists_.set_bytes(list, sizeof(list) + list.sessions.capacity() * sizeof(Bounds));
}

}  // namespace millrace::state
