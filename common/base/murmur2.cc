#include "common/base/murmur2.h"

namespace millrace::kafka {
namespace {

// Up to four bytes, little-endian.
std::uint32_t word(std::string_view bytes) {
  std::uint32_t bits = 0;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < bytes.size(); ++i) bits |= std::uint32_t{static_cast<std::uint8_t>(bytes[i])} << (8 * i);
  return bits;
}

}  // namespace

std::int32_t murmur2(std::string_view key) {
  constexpr std::uint32_t kSeed = 0x9747b28c;
  constexpr std::uint32_t kMultiplier = 0x5bd1e995;
  std::uint32_t hash = kSeed ^ static_cast<std::uint32_t>(key.size());
  for (; key.size() >= 4; key.remove_prefix(4)) {
    const std::uint32_t mixed = word({key.data(), 4}) * kMultiplier;
    hash = (hash * kMultiplier) ^ ((mixed ^ (mixed >> 24U)) * kMultiplier);
  }
  if (!key.empty()) hash = (hash ^ word(key)) * kMultiplier;
  hash = (hash ^ (hash >> 13U)) * kMultiplier;
  return static_cast<std::int32_t>(hash ^ (hash >> 15U));
}

}  // namespace millrace::kafka
