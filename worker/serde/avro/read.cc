// Checks a value's bytes and makes its parts, in one pass.
#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/serde/avro/budget.h"
#include "worker/serde/avro/codec.h"
#include "worker/serde/base/varint.h"
#include "worker/value/json_scan.h"
#include "worker/value/parts.h"
#include "worker/value/words.h"

namespace millrace::serde::avro {
namespace {

using expr::MapEntry;
using expr::Value;

// Nulls and empty records take no bytes, so a record's size does not bound their number.
constexpr std::uint64_t kMaxEmptyItems = 10'000;
// A count may be damaged, so it is not trusted with more than a little memory.
constexpr std::uint64_t kMostReservedItems = 64;

class Reader {
 public:
  Reader(std::string_view body, Reading reading)
      : size_(body.size()), rest_(body), items_left_(body.size() + kMaxEmptyItems), reading_(reading) {}

  Value whole(const Type& type) {
    budget_.pay_for(type);
    Value result = value(type, 0);
    if (!rest_.empty()) fail("more follows the value");
    if (unconverted_) std::rethrow_exception(unconverted_);
    return result;
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view fault) const {
    throw expr::ValueError(fmt::format("the Avro value is damaged at byte {}: {}", size_ - rest_.size(), fault));
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void refuse_depth() {
    throw expr::ValueError(fmt::format("the Avro value nests over {} deep", expr::kMaxValueDepth));
  }

  // Damage further on is the likelier cause of a part that means nothing, so that is reported first.
  template <typename Convert>
  Value converted(const Convert& convert) {
    if (unconverted_) return {};
    try {
      return convert();
    } catch (const expr::ValueError&) {
      unconverted_ = std::current_exception();
      return {};
    }
  }

  [[gnu::always_inline]] std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) fail("it is cut short, or a length is wrong");
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }

  [[gnu::noinline]] std::int64_t any_number() {
    std::uint64_t bits = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint64_t next = static_cast<std::uint8_t>(take(1)[0]);
      if (shift == 63 && next > 1) break;
      bits |= (next & 0x7FU) << shift;
      if (next < 0x80) return from_zigzag(bits);
    }
    fail("a number has over 64 bits");
  }

  [[gnu::always_inline]] std::int64_t number() {
    std::uint64_t bits = 0;
    return take_short_varint(rest_, bits) ? from_zigzag(bits) : any_number();
  }

  // A negative one becomes too large for any use.
  [[gnu::always_inline]] std::uint64_t count() {
    std::uint64_t bits = 0;
    return static_cast<std::uint64_t>(take_small_varint(rest_, bits) ? from_zigzag(bits) : any_number());
  }

  [[gnu::always_inline]] std::size_t index(std::size_t choices) {
    const std::uint64_t chosen = count();
    if (chosen >= choices) fail("the schema has no such branch or symbol");
    return chosen;
  }

  [[gnu::always_inline]] std::string_view text() {
    const std::string_view taken = take(count());
    if (!expr::is_short_ascii(taken) && !expr::is_utf8(taken)) fail("a string is not UTF-8");
    return taken;
  }

  [[gnu::always_inline]] Value integer(const Type& type) {
    const std::int64_t found = number();
    if (type.base == Base::kInt && !std::in_range<std::int32_t>(found)) fail("an int has over 32 bits");
    return type.logical == Logical::kNone ? Value::integer(found) : from_number(type, found);
  }

  Value bytes(const Type& type) {
    const std::string_view taken = take(type.base == Base::kFixed ? type.size : count());
    return converted([&] { return from_bytes(type, taken); });
  }

  // Of an array or a map.
  template <typename Part, typename Read>
  std::vector<Part> items(const Read& read) {
    std::vector<Part> all;
    for (std::int64_t block = number(); block != 0; block = number()) {
      // A negative count is followed by the block's size.
      if (block < 0) any_number();
      const auto size = block < 0 ? 0 - static_cast<std::uint64_t>(block) : static_cast<std::uint64_t>(block);
      if (size > items_left_) fail("it claims more items than it has bytes for");
      items_left_ -= size;
      all.reserve(std::min(size, kMostReservedItems));
      for (std::uint64_t item = 0; item < size; ++item) all.push_back(read());
    }
    return all;
  }

  Value item(const Type& container, int depth) {
    budget_.pay_for(*container.parts.front());
    return value(*container.parts.front(), depth + 1);
  }

  [[gnu::noinline]] Value array(const Type& type, int depth) {
    return Value::list(items<Value>([&] { return item(type, depth); }));
  }

  [[gnu::noinline]] Value map(const Type& type, int depth) {
    return Value::map(items<MapEntry>([&] {
      const std::string_view key = text();
      // Readers that are built on Apache's C library would cut the key there.
      if (key.find('\0') != std::string_view::npos) fail("a map's key holds U+0000");
      return MapEntry{Value::borrowed_string(key), item(type, depth)};
    }));
  }

  [[gnu::noinline]] Value record(const Type& type, int depth) {
    expr::MapBuilder map(type.field_names);
    const bool is_plain = reading_ == Reading::kPlain && depth + 1 < expr::kMaxValueDepth;
    for (const Field& field : type.fields) {
      map.add([&]() __attribute__((always_inline)) {
        return MapEntry{field.key.value(),
                        is_plain ? common_value(*field.type, depth + 1) : value(*field.type, depth + 1)};
      });
    }
    return std::move(map).finish();
  }

  [[gnu::noinline]] Value branch(const Type& type, int depth) {
    const std::size_t chosen = index(type.parts.size());
    const Type& part = *type.parts[chosen];
    budget_.pay_for(part);
    if (part.base == Base::kNull) return {};
    if (!type.branches[chosen].has_like) return value(part, depth);
    return value(part, depth).with_branch(type.branches[chosen].note);
  }

  // As `plain_value`, without a call for the commonest types.
  [[gnu::always_inline]] Value common_value(const Type& type, int depth) {
    if (type.base == Base::kString) return Value::borrowed_string(text());
    if (type.base == Base::kInt || type.base == Base::kLong) return integer(type);
    return type.base == Base::kUnion ? branch(type, depth) : plain_value(type, depth);
  }

  Value plain_value(const Type& type, int depth) {
    switch (type.base) {
      case Base::kNull:
        break;
      case Base::kBoolean: {
        const auto byte = static_cast<std::uint8_t>(take(1)[0]);
        if (byte > 1) fail("a boolean is neither 0 nor 1");
        return Value::boolean(byte == 1);
      }
      case Base::kInt:
      case Base::kLong:
        return integer(type);
      case Base::kFloat:
        return from_float(expr::load_word<float>(take(sizeof(float)).data()));
      case Base::kDouble:
        return Value::real(expr::load_word<double>(take(sizeof(double)).data()));
      case Base::kEnum:
        return Value::string(type.symbols[index(type.symbols.size())]);
      case Base::kString:
        return Value::borrowed_string(text());
      case Base::kBytes:
      case Base::kFixed:
        return bytes(type);
      case Base::kRecord:
        return record(type, depth);
      case Base::kArray:
        return array(type, depth);
      case Base::kMap:
        return map(type, depth);
      case Base::kUnion:
        return branch(type, depth);
    }
    return {};
  }

  [[gnu::noinline]] Value annotated_value(const Type& type, int depth) {
    Value plain = plain_value(type, depth);
    if (reading_ == Reading::kWithConnectTypes && type.connect_type) {
      return converted([&] { return connect::decode_logical(*type.connect_type, plain); });
    }
    return reading_ == Reading::kToResolve && !type.full_name.empty() ? plain.with_branch(note_for(type)) : plain;
  }

  Value value(const Type& type, int depth) {
    if (depth >= expr::kMaxValueDepth) refuse_depth();
    return reading_ == Reading::kPlain ? plain_value(type, depth) : annotated_value(type, depth);
  }

  std::size_t size_;
  std::string_view rest_;
  std::uint64_t items_left_;
  Reading reading_;
  Budget budget_;
  std::exception_ptr unconverted_;
};

}  // namespace

Value read_in_place(const Schema& schema, std::string_view body, Reading reading) {
  if (is_bare_bytes(schema)) return Value::borrowed_bytes(body);
  return Reader(body, reading).whole(schema.root());
}

}  // namespace millrace::serde::avro
