#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "worker/state/buffer/buffered_store.h"

namespace millrace::state {

// A scan of one key that has few entries, as most keys of a join have. It lists them at the start, from hash tables, so
// neither the write buffer nor the engine has to keep anything in order. It sees later writes to them all the same.
class KeyCursor final : public Cursor {
 public:
  // As Store::scan_key, for times that have not expired. Null if the key has too many entries, or too large ones.
  static std::unique_ptr<Cursor> open(BufferedStore& store, std::string_view key, Millis from, Millis to,
                                      std::int64_t max_tail, Direction direction);

  KeyCursor(BufferedStore& store, std::string_view key);
  const Entry* next() override;

 private:
  struct Listed {
    Millis time = 0;
    std::int64_t tail = 0;
    const Entry* written = nullptr;  // Or else it is a row of the engine, in `stored_`.
    std::size_t stored_at = 0;
    std::size_t stored_size = 0;
  };

  bool list_written(std::uint64_t hash, Millis from, Millis to);
  bool list_committed(Millis from, Millis to);

  BufferedStore& store_;
  const std::string key_;
  const std::uint64_t generation_;
  absl::InlinedVector<Listed, 2> left_;  // The next one is last.
  std::string stored_;
  std::unique_ptr<Entry> decoded_;
};

}  // namespace millrace::state
