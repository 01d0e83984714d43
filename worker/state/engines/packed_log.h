#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "worker/state/schema/entry_id.h"

namespace millrace::state {

// Keys and values end to end in large chunks, with 8 bytes before each pair. It holds up to 8 GiB.
class PackedLog {
 public:
  using Ref = std::uint32_t;  // A row's chunk, and its place there.

  enum class Kind : std::uint8_t { kValue, kTombstone, kGone };
  // Its views are valid until the next `append`.
  struct Row {
    std::string_view key;
    std::string_view value;
    Kind kind = Kind::kGone;
  };

  // How far a reader of all rows has come.
  struct Position {
    std::size_t chunk = 0;
    std::size_t offset = 0;
    bool operator==(const Position&) const = default;
  };

  [[nodiscard]] std::size_t bytes() const { return capacity_ + (chunks_.capacity() * sizeof(Chunk)); }
  [[nodiscard]] std::size_t used_bytes() const { return used_; }
  // Of the rows that are not gone, less those in chunks whose rows have all expired.
  [[nodiscard]] std::size_t live_bytes(Millis expired_before) const;
  [[nodiscard]] std::size_t rows() const { return rows_; }  // That are not gone.

  [[nodiscard]] Row row(Ref ref) const { return row_at(address(ref)); }
  void prefetch(Ref ref) const { __builtin_prefetch(address(ref)); }

  // A null value makes a tombstone. `time` is for `live_bytes`. Throws std::length_error for a row over 1 GiB.
  Ref append(std::string_view key, NullableBytes value, Millis time);
  // With a value of the same size.
  void overwrite(Ref ref, std::string_view value);
  // Its key can still be read. It must not be gone yet.
  void remove(Ref ref);

  [[nodiscard]] Position end() const {
    return chunks_.empty() ? Position() : Position{chunks_.size() - 1, chunks_.back().size};
  }

  // Calls `visit(ref, row)` for the rows from `position` on that are not gone.
  template <typename Visit>
  void read(Position position, const Visit& visit) const {
    for (; position.chunk < chunks_.size(); position = {.chunk = position.chunk + 1}) read_chunk(position, visit);
  }

  // Likewise for all rows, less those that `live_bytes` counts as expired. It frees each chunk as it has been read.
  template <typename Visit>
  void drain(Millis expired_before, const Visit& visit) && {
    for (Position position; position.chunk < chunks_.size(); position = {.chunk = position.chunk + 1}) {
      if (chunks_[position.chunk].newest >= expired_before) read_chunk(position, visit);
      chunks_[position.chunk].bytes.reset();
    }
  }

 private:
  static constexpr std::size_t kAlignment = 4;
  static constexpr unsigned kPlaceBits = 14;
  static constexpr std::size_t kChunkBytes = kAlignment << kPlaceBits;  // A larger row has a chunk to itself.

  struct Header {
    std::uint32_t key_size;
    std::uint32_t value_size : 30;
    std::uint32_t kind : 2;
  };
  struct Chunk {
    std::unique_ptr<char[]> bytes;
    std::size_t size = 0;
    std::size_t live_bytes = 0;
    Millis newest = kEarliest;
  };

  static Ref ref_of(Position position) {
    return static_cast<Ref>((position.chunk << kPlaceBits) | (position.offset / kAlignment));
  }
  [[nodiscard]] char* address(Ref ref) const {
    return chunks_[ref >> kPlaceBits].bytes.get() + ((ref & ((1U << kPlaceBits) - 1)) * kAlignment);
  }
  static Row row_at(const char* at) {
    Header header;
    std::memcpy(&header, at, sizeof(header));
    const char* const key = at + sizeof(header);
    return {{key, header.key_size}, {key + header.key_size, header.value_size}, static_cast<Kind>(header.kind)};
  }
  static std::size_t size_of(const Row& row) {
    return (sizeof(Header) + row.key.size() + row.value.size() + kAlignment - 1) / kAlignment * kAlignment;
  }

  template <typename Visit>
  void read_chunk(Position position, const Visit& visit) const {
    const Chunk& chunk = chunks_[position.chunk];
    while (position.offset < chunk.size) {
      const Row row = row_at(chunk.bytes.get() + position.offset);
      if (row.kind != Kind::kGone) visit(ref_of(position), row);
      position.offset += size_of(row);
    }
  }

  void start_chunk(std::size_t row_bytes);

  std::vector<Chunk> chunks_;
  std::size_t room_ = 0;  // In the last chunk.
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
  std::size_t rows_ = 0;
};

}  // namespace millrace::state
