#include "worker/state/engines/memory_engine.h"

#include <absl/container/btree_map.h>

namespace millrace::state {
namespace {

class MemoryEngine final : public ByteStore {
 public:
  bool get(std::string_view key, std::string& value) const override {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return false;
    value = found->second;
    return true;
  }

  void scan(std::string_view from, std::string_view to, Direction direction, const Visitor& visit) const override {
    if (direction == Direction::kForward) {
      for (auto at = entries_.lower_bound(from); at != entries_.end() && at->first < to; ++at) {
        if (!visit(at->first, at->second)) return;
      }
      return;
    }
    for (auto at = std::make_reverse_iterator(entries_.lower_bound(to)); at != entries_.rend(); ++at) {
      if (at->first < from || !visit(at->first, at->second)) return;
    }
  }

  void put(std::string_view key, std::string_view value) override { entries_[key] = value; }
  void erase(std::string_view key) override { entries_.erase(key); }
  void erase_range(std::string_view from, std::string_view to) override {
    entries_.erase(entries_.lower_bound(from), entries_.lower_bound(to));
  }

 private:
  absl::btree_map<std::string, std::string> entries_;
};

}  // namespace

std::unique_ptr<ByteStore> make_memory_engine() { return std::make_unique<MemoryEngine>(); }

}  // namespace millrace::state
