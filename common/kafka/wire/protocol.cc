#include "common/kafka/wire/protocol.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

namespace millrace::kafka::wire {

std::string_view Reader::raw(std::size_t size) {
  if (size > rest_.size()) throw Malformed("it ends in the middle of a field");
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

std::uint32_t Reader::unsigned_varint() {
  std::uint32_t value = 0;
  for (unsigned shift = 0; shift < 32; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(int8());
    value |= (byte & 0x7FU) << shift;
    if (byte < 0x80) return value;
  }
  throw Malformed("a varint has more than 5 bytes");
}

Uuid Reader::uuid() {
  Uuid value{};
  std::ranges::copy(raw(value.size()), value.begin());
  return value;
}

template <typename Int>
std::size_t Reader::length() {
  const std::int64_t size = flexible_ ? std::int64_t{unsigned_varint()} - 1 : number<Int>();
  if (size < -1 || std::cmp_greater(size, rest_.size())) throw Malformed("a length does not fit in it");
  return static_cast<std::size_t>(std::max<std::int64_t>(size, 0));
}

std::string_view Reader::string() { return raw(length<std::int16_t>()); }

std::string_view Reader::bytes() { return raw(length<std::int32_t>()); }

std::size_t Reader::array() { return length<std::int32_t>(); }

void Writer::unsigned_varint(std::uint32_t value) {
  for (; value >= 0x80; value >>= 7U) out_.push_back(static_cast<char>(value | 0x80U));
  out_.push_back(static_cast<char>(value));
}

void Writer::string(NullableBytes text) {
  if (text && std::cmp_greater(text->size(), std::numeric_limits<std::int16_t>::max())) {
    throw std::invalid_argument("a name in a request to Kafka has more than 32,767 bytes; shorten it");
  }
  const int size = text ? static_cast<int>(text->size()) : -1;
  flexible_ ? unsigned_varint(static_cast<std::uint32_t>(size + 1)) : int16(static_cast<std::int16_t>(size));
  raw(text.value_or(""));
}

void Writer::bytes(std::string_view value) {
  array(value.size());
  raw(value);
}

void Writer::array(std::size_t size) {
  flexible_ ? unsigned_varint(static_cast<std::uint32_t>(size + 1)) : int32(static_cast<std::int32_t>(size));
}

}  // namespace millrace::kafka::wire
