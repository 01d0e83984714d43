#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/bytes.h"
#include "common/kafka/wire/errors.h"

// The types that Kafka's requests and responses are made of. In a flexible version (KIP-482), lengths are varints and
// each structure ends with tagged fields. Reader and Writer hide that, so one function serves all versions of a
// message.
namespace millrace::kafka::wire {

using Version = std::int16_t;
using NodeId = std::int32_t;
using Uuid = std::array<char, 16>;

// A kind of request, and the versions of it that its caller can write and read.
struct Api {
  std::string_view name;
  std::int16_t key = 0;
  Version oldest = 0;
  Version newest = 0;
  Version first_flexible = 0;
};

// Takes any bytes. Every call throws Malformed rather than read past their end, and its views point into them.
class Reader {
 public:
  Reader(std::string_view bytes, bool flexible) : rest_(bytes), flexible_(flexible) {}

  bool boolean() { return int8() != 0; }
  std::int8_t int8() { return number<std::int8_t>(); }
  std::int16_t int16() { return number<std::int16_t>(); }
  std::int32_t int32() { return number<std::int32_t>(); }
  std::int64_t int64() { return number<std::int64_t>(); }
  std::uint32_t unsigned_varint();
  Uuid uuid();

  // Null reads as empty.
  std::string_view string();
  std::string_view bytes();

  // The number of elements that follow, which is at most that of the bytes left. Null reads as 0.
  std::size_t array();

  // Skips the tagged fields that end a structure.
  void tags() {
    tags([](std::uint32_t /*tag*/, Reader& /*field*/) {});
  }
  template <typename Visit>
  void tags(const Visit& visit) {
    for (std::uint32_t left = flexible_ ? unsigned_varint() : 0; left > 0; --left) {
      const std::uint32_t tag = unsigned_varint();
      Reader field(raw(unsigned_varint()), true);
      visit(tag, field);
    }
  }

  std::string_view raw(std::size_t size);
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  template <typename Int>
  Int number() {
    return read_big_endian<Int>(raw(sizeof(Int)));
  }
  template <typename Int>
  std::size_t length();

  std::string_view rest_;
  bool flexible_;
};

// Bytes of a message that lie outside its string.
struct SharedBytes {
  std::size_t at = 0;  // Where in the string they belong.
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

// Appends to a string.
class Writer {
 public:
  Writer(std::string& out, bool flexible, std::vector<SharedBytes>* shared = nullptr)
      : out_(out), flexible_(flexible), shared_(shared) {}

  void boolean(bool value) { int8(value ? 1 : 0); }
  void int8(std::int8_t value) { out_.push_back(static_cast<char>(value)); }
  void int16(std::int16_t value) { append_big_endian(out_, value); }
  void int32(std::int32_t value) { append_big_endian(out_, value); }
  void int64(std::int64_t value) { append_big_endian(out_, value); }
  void unsigned_varint(std::uint32_t value);
  void uuid(const Uuid& value) { out_.append(value.data(), value.size()); }

  // Throws std::invalid_argument for more than 32,767 bytes.
  void string(NullableBytes text);
  void bytes(std::string_view value);

  // The number of elements that follow. It is also how the length of bytes is written.
  void array(std::size_t size);

  // Ends a structure, with no tagged fields.
  void tags() {
    if (flexible_) unsigned_varint(0);
  }

  void raw(std::string_view value) { out_.append(value); }

  // As `raw`, but with no copy if the writer has a list for shared bytes. `owner` keeps them until they are sent.
  void share(std::string_view value, std::shared_ptr<const void> owner) {
    if (shared_ == nullptr) return raw(value);
    shared_->push_back({out_.size(), value, std::move(owner)});
  }

 private:
  std::string& out_;
  bool flexible_;
  std::vector<SharedBytes>* shared_;
};

}  // namespace millrace::kafka::wire
