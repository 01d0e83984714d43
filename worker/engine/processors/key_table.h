#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/engine/processors/processor.h"
#include "worker/state/engines/hash_index.h"
#include "worker/value/words.h"

namespace millrace::processors {

// What a step keeps for each key from one `flush` to the next, in the order in which the keys came. Its rows count
// towards the next commit, which so bounds them. References are valid until a key is added.
template <typename T>
class KeyTable {
 public:
  struct Row {
    std::string key;
    T value{};
  };

  // `context` must outlive it.
  explicit KeyTable(Context& context) : context_(context) {}

  // Null when there is none.
  [[nodiscard]] T* find(std::string_view key) {
    const std::uint32_t* const found =
        index_.find(state::hash_key(key), [&](std::uint32_t row) { return expr::same_bytes(rows_[row].key, key); });
    return found == nullptr ? nullptr : &rows_[*found].value;
  }

  // The key must be new.
  T& add(std::string_view key) {
    if (rows_.empty()) {
      rows_.reserve(last_size_);
      index_.reserve(last_size_);
    }
    context_.hold_bytes(sizeof(Row) + key.size() + (2 * sizeof(std::uint64_t)));
    rows_.emplace_back().key = key;
    index_.add(state::hash_key(key), static_cast<std::uint32_t>(rows_.size() - 1));
    return rows_.back().value;
  }

  [[nodiscard]] std::span<Row> rows() { return rows_; }

  // Frees the memory too, since hundreds of idle tasks must not each keep their largest commit's.
  void clear() {
    last_size_ = rows_.size();
    if (rows_.empty()) return;
    index_ = {};
    rows_ = std::vector<Row>();
  }

 private:
  Context& context_;
  std::vector<Row> rows_;
  state::HashIndex index_;
  std::size_t last_size_ = 0;  // One commit is much like the last, so this spares growing.
};

}  // namespace millrace::processors
