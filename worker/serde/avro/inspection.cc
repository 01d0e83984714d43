#include "worker/serde/avro/inspection.h"

#include <fmt/format.h>

#include <utility>

#include "worker/serde/avro/datum.h"
#include "worker/value/json_scan.h"

namespace millrace::serde::avro {
namespace {

// Nulls and empty records take no bytes, so a record's size does not bound their number.
constexpr std::uint64_t kMaxEmptyItems = 10'000;

class Inspection {
 public:
  explicit Inspection(std::string_view body)
      : size_(body.size()), rest_(body), items_left_(body.size() + kMaxEmptyItems) {}

  void whole(const Type& type) {
    budget_.pay_for(type);
    value(type, 0);
    if (!rest_.empty()) fail("more follows the value");
  }

 private:
  [[noreturn]] void fail(std::string_view fault) const {
    throw expr::ValueError(fmt::format("the Avro value is damaged at byte {}: {}", size_ - rest_.size(), fault));
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) fail("it is cut short, or a length is wrong");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::int64_t number() {
    std::uint64_t bits = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint64_t next = static_cast<std::uint8_t>(take(1)[0]);
      if (shift == 63 && next > 1) break;
      bits |= (next & 0x7FU) << shift;
      if (next < 0x80) return static_cast<std::int64_t>((bits & 1U) != 0 ? ~(bits >> 1U) : bits >> 1U);
    }
    fail("a number has over 64 bits");
  }

  std::size_t index(std::size_t choices) {
    const auto chosen = static_cast<std::uint64_t>(number());
    if (chosen >= choices) fail("the schema has no such branch or symbol");
    return chosen;
  }

  std::string_view bytes() { return take(static_cast<std::uint64_t>(number())); }

  std::string_view text() {
    const std::string_view taken = bytes();
    if (!expr::is_utf8(taken)) fail("a string is not UTF-8");
    return taken;
  }

  void items(const Type& type, int depth) {
    for (std::int64_t block = number(); block != 0; block = number()) {
      // A negative count is followed by the block's size.
      if (block < 0) number();
      const auto count = block < 0 ? 0 - static_cast<std::uint64_t>(block) : static_cast<std::uint64_t>(block);
      if (count > items_left_) fail("it claims more items than it has bytes for");
      items_left_ -= count;
      for (std::uint64_t item = 0; item < count; ++item) {
        // The library would cut the key there.
        if (type.base == Base::kMap && text().find('\0') != std::string_view::npos) fail("a map's key holds U+0000");
        budget_.pay_for(*type.parts.front());
        value(*type.parts.front(), depth + 1);
      }
    }
  }

  void value(const Type& type, int depth) {
    if (depth >= expr::kMaxValueDepth) {
      throw expr::ValueError(fmt::format("the Avro value nests over {} deep", expr::kMaxValueDepth));
    }
    switch (type.base) {
      case Base::kNull:
        break;
      case Base::kBoolean:
        if (static_cast<std::uint8_t>(take(1)[0]) > 1) fail("a boolean is neither 0 nor 1");
        break;
      case Base::kInt:
        if (!std::in_range<std::int32_t>(number())) fail("an int has over 32 bits");
        break;
      case Base::kLong:
        number();
        break;
      case Base::kFloat:
        take(sizeof(float));
        break;
      case Base::kDouble:
        take(sizeof(double));
        break;
      case Base::kBytes:
        bytes();
        break;
      case Base::kString:
        text();
        break;
      case Base::kFixed:
        take(type.size);
        break;
      case Base::kEnum:
        index(type.symbols.size());
        break;
      case Base::kRecord:
        for (const Field& field : type.fields) value(*field.type, depth + 1);
        break;
      case Base::kArray:
      case Base::kMap:
        items(type, depth);
        break;
      case Base::kUnion: {
        const Type& branch = *type.parts[index(type.parts.size())];
        budget_.pay_for(branch);
        value(branch, depth);
        break;
      }
    }
  }

  std::size_t size_;
  std::string_view rest_;
  std::uint64_t items_left_;
  Budget budget_;
};

}  // namespace

void inspect(const Type& type, std::string_view body) { Inspection(body).whole(type); }

}  // namespace millrace::serde::avro
