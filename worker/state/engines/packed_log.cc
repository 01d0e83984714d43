#include "worker/state/engines/packed_log.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

namespace millrace::state {

std::size_t PackedLog::live_bytes(Millis expired_before) const {
  std::size_t bytes = 0;
  for (const Chunk& chunk : chunks_) bytes += chunk.newest < expired_before ? 0 : chunk.live_bytes;
  return bytes;
}

PackedLog::Ref PackedLog::append(std::string_view key, NullableBytes value, Millis time) {
  constexpr std::size_t kRowLimit = std::size_t{1} << 30U;
  const Row row{key, value.value_or(""), value ? Kind::kValue : Kind::kTombstone};
  const std::size_t size = size_of(row);
  if (size >= kRowLimit) throw std::length_error("an entry of a store takes over 1 GiB; keep less under one key");
  if (size > room_) start_chunk(size);
  Chunk& chunk = chunks_.back();
  const Ref ref = ref_of({chunks_.size() - 1, chunk.size});
  const Header header{static_cast<std::uint32_t>(key.size()), static_cast<std::uint32_t>(row.value.size()),
                      static_cast<std::uint32_t>(row.kind)};
  char* const at = chunk.bytes.get() + chunk.size;
  std::memcpy(at, &header, sizeof(header));
  key.copy(at + sizeof(header), key.size());
  row.value.copy(at + sizeof(header) + key.size(), row.value.size());
  chunk.size += size;
  chunk.live_bytes += size;
  chunk.newest = std::max(chunk.newest, time);
  room_ -= size;
  used_ += size;
  ++rows_;
  return ref;
}

// Chunks grow with the log, since a process may have thousands of logs with a few rows each.
void PackedLog::start_chunk(std::size_t row_bytes) {
  constexpr std::size_t kSmallestChunk = 256;
  if (chunks_.size() >> (32 - kPlaceBits) != 0) throw std::length_error("a commit has over 8 GiB for one store");
  if (!chunks_.empty() && room_ > chunks_.back().size / 8) {
    Chunk& last = chunks_.back();
    auto fitted = std::make_unique_for_overwrite<char[]>(last.size);
    std::memcpy(fitted.get(), last.bytes.get(), last.size);
    last.bytes = std::move(fitted);
    capacity_ -= std::exchange(room_, 0);
  }
  const std::size_t bytes = std::max(row_bytes, std::clamp(std::bit_floor(used_ / 2), kSmallestChunk, kChunkBytes));
  chunks_.push_back({.bytes = std::make_unique_for_overwrite<char[]>(bytes)});
  capacity_ += bytes;
  room_ = bytes;
}

void PackedLog::overwrite(Ref ref, std::string_view value) {
  value.copy(address(ref) + sizeof(Header) + row(ref).key.size(), value.size());
}

void PackedLog::remove(Ref ref) {
  chunks_[ref >> kPlaceBits].live_bytes -= size_of(row(ref));
  --rows_;
  Header header;
  std::memcpy(&header, address(ref), sizeof(header));
  header.kind = static_cast<std::uint32_t>(Kind::kGone);
  std::memcpy(address(ref), &header, sizeof(header));
}

}  // namespace millrace::state
