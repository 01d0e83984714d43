#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/engine/processors/processor.h"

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
  explicit KeyTable(Context& context) : context_(context), index_(empty_index()) {}
  KeyTable(const KeyTable&) = delete;
  KeyTable& operator=(const KeyTable&) = delete;
  ~KeyTable() = default;

  // Null when there is none.
  [[nodiscard]] T* find(std::string_view key) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &rows_[*found].value;
  }

  // The key must be new.
  T& add(std::string_view key) {
    if (rows_.empty()) {
      rows_.reserve(last_size_);
      index_.reserve(last_size_);
    }
    context_.hold_bytes(sizeof(Row) + key.size() + (2 * sizeof(std::uint32_t)));
    rows_.emplace_back().key = key;
    index_.insert(static_cast<std::uint32_t>(rows_.size() - 1));
    return rows_.back().value;
  }

  [[nodiscard]] std::span<Row> rows() { return rows_; }

  // Frees the memory too, since hundreds of idle tasks must not each keep their largest commit's.
  void clear() {
    last_size_ = rows_.size();
    if (rows_.empty()) return;
    index_ = empty_index();
    rows_ = std::vector<Row>();
  }

 private:
  // The index holds only the numbers of rows, so that it stays in the processor's cache.
  struct Hash {
    using is_transparent = void;
    const std::vector<Row>* rows;
    std::size_t operator()(std::string_view key) const { return absl::HashOf(key); }
    std::size_t operator()(std::uint32_t row) const { return (*this)((*rows)[row].key); }
  };
  struct Equal {
    using is_transparent = void;
    const std::vector<Row>* rows;
    bool operator()(std::uint32_t row, std::string_view key) const { return (*rows)[row].key == key; }
    bool operator()(std::uint32_t row, std::uint32_t other) const { return row == other; }
  };
  using Index = absl::flat_hash_set<std::uint32_t, Hash, Equal>;

  [[nodiscard]] Index empty_index() const { return Index(0, Hash{&rows_}, Equal{&rows_}); }

  Context& context_;
  std::vector<Row> rows_;
  Index index_;
  std::size_t last_size_ = 0;  // One commit is much like the last, so this spares growing.
};

}  // namespace millrace::processors
