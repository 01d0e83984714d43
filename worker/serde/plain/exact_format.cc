// One version byte, then one value: a tag byte and what that tag calls for. Counts are unsigned LEB128 varints, and
// signed numbers are zigzag varints. docs/formats.md has the table.
#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "worker/serde/base/varint.h"
#include "worker/serde/plain/formats.h"
#include "worker/value/appender.h"
#include "worker/value/decimal.h"
#include "worker/value/json.h"
#include "worker/value/number.h"
#include "worker/value/parts.h"

namespace millrace::serde {
namespace {

using expr::Appender;
using expr::Kind;
using expr::MapEntry;
using expr::Value;
using expr::ValueError;

// A value has the lowest version that can hold it, so that a worker of that version can still read it.
constexpr std::uint8_t kFirstVersion = 1;
constexpr std::uint8_t kDecimalVersion = 2;  // Also for a branch.
constexpr std::uint8_t kVersion = kDecimalVersion;
// Versions stay below the first printable character, which tells text that was written by mistake from newer data.
constexpr std::uint8_t kLastPossibleVersion = 31;

// Stored: never renumber.
enum class Tag : std::uint8_t {
  kNull = 0,
  kFalse = 1,
  kTrue = 2,
  kInt = 3,
  kUint = 4,
  kDouble = 5,
  kString = 6,
  kBytes = 7,
  kList = 8,
  kMap = 9,
  kTimestamp = 10,
  kDuration = 11,
  kType = 12,
  kEmptyOptional = 13,
  kOptional = 14,
  kJson = 15,
  kDecimal = 16,
  kBranch = 17,
};

// A count may be damaged, so it is not trusted with more than a little memory.
constexpr std::uint64_t kMostTrustedParts = 64;

void write_tag(Appender& out, Tag tag) { out.put(static_cast<char>(tag)); }

void write_varint(Appender& out, std::uint64_t number) { out.keep_to(put_varint(out.room(), number)); }

void write_number(Appender& out, Tag tag, std::uint64_t number) {
  char* const at = out.room();
  *at = static_cast<char>(tag);
  out.keep_to(put_varint(at + 1, number));
}

[[gnu::always_inline]] inline void write_count(Appender& out, Tag tag, std::size_t count) {
  char* const at = out.room();
  *at = static_cast<char>(tag);
  out.keep_to(put_small_varint(at + 1, count));
}

void write_text(Appender& out, Tag tag, std::string_view text) {
  write_count(out, tag, text.size());
  out.put(text);
}

[[gnu::noinline]] void write_double(Appender& out, const Value& value) {
  // As plain text, a bare 10.0 is written without its point.
  const bool is_whole = std::trunc(value.as_double()) == value.as_double();
  if (is_whole ? expr::is_written(value) : expr::has_own_spelling(value)) {
    write_text(out, Tag::kJson, expr::to_json(value));
    return;
  }
  write_tag(out, Tag::kDouble);
  append_big_endian(out.flushed(), std::bit_cast<std::uint64_t>(value.as_double()));
}

[[gnu::noinline]] void write_decimal(Appender& out, const Value& value) {
  const int scale = expr::decimal_scale(value);
  write_text(out, Tag::kDecimal, expr::unscaled_bytes(value, scale));
  write_varint(out, static_cast<std::uint64_t>(scale));
}

void write_any(Appender& out, const Value& value, std::size_t version_at);

// `version_at` is where in `out` the version byte is.
[[gnu::always_inline]] inline void write(Appender& out, const Value& value, std::size_t version_at) {
  if (value.branch() == 0) {
    if (value.is(Kind::kString)) return write_text(out, Tag::kString, value.text());
    if (value.is(Kind::kInt)) return write_number(out, Tag::kInt, zigzag(value.as_int()));
  }
  write_any(out, value, version_at);
}

void write_any(Appender& out, const Value& value, std::size_t version_at) {
  if (value.branch() != 0) {
    out.flushed()[version_at] = static_cast<char>(kDecimalVersion);
    write_tag(out, Tag::kBranch);
    append_big_endian(out.flushed(), value.branch());
  }
  switch (value.kind()) {
    case Kind::kNull:
      write_tag(out, Tag::kNull);
      break;
    case Kind::kBool:
      write_tag(out, value.as_bool() ? Tag::kTrue : Tag::kFalse);
      break;
    case Kind::kInt:
      write_number(out, Tag::kInt, zigzag(value.as_int()));
      break;
    case Kind::kUint:
      write_number(out, Tag::kUint, value.as_uint());
      break;
    case Kind::kDuration:
      write_number(out, Tag::kDuration, zigzag(value.as_duration()));
      break;
    case Kind::kString:
      write_text(out, Tag::kString, value.text());
      break;
    case Kind::kBytes:
      write_text(out, Tag::kBytes, value.text());
      break;
    case Kind::kType:
      write_text(out, Tag::kType, value.text());
      break;
    case Kind::kJson:
      write_text(out, Tag::kJson, value.json_bytes());
      break;
    case Kind::kOpaque:
      write(out, value.as_opaque().to_value(), version_at);
      break;
    case Kind::kDouble:
      write_double(out, value);
      break;
    case Kind::kDecimal:
      out.flushed()[version_at] = static_cast<char>(kDecimalVersion);
      write_decimal(out, value);
      break;
    case Kind::kTimestamp:
      write_number(out, Tag::kTimestamp, zigzag(value.as_timestamp().seconds));
      write_varint(out, static_cast<std::uint64_t>(value.as_timestamp().nanos));
      break;
    case Kind::kOptional:
      write_tag(out, value.items().empty() ? Tag::kEmptyOptional : Tag::kOptional);
      for (const Value& item : value.items()) write(out, item, version_at);
      break;
    case Kind::kList:
      write_count(out, Tag::kList, value.items().size());
      for (const Value& item : value.items()) write(out, item, version_at);
      break;
    case Kind::kMap:
      write_count(out, Tag::kMap, value.entries().size());
      for (const MapEntry& entry : value.entries()) {
        write(out, entry.key, version_at);
        write(out, entry.value, version_at);
      }
      break;
    case Kind::kError:
      throw ValueError(std::string(value.text()));
  }
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  Value whole() {
    const std::uint8_t version = byte();
    if (version > kVersion && version <= kLastPossibleVersion) {
      throw NewerFormat(fmt::format(
          "a stored value has format version {}, and this Millrace reads up to {}; upgrade it", version, kVersion));
    }
    if (version < kFirstVersion || version > kVersion) fail();
    Value result = value(0);
    if (!rest_.empty()) fail();
    return result;
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void fail() {
    throw ValueError("a value in a store or repartition topic is damaged, or was written in another format");
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) fail();
    const std::string_view taken = {rest_.data(), size};
    rest_.remove_prefix(size);
    return taken;
  }

  std::uint8_t byte() { return static_cast<std::uint8_t>(take(1)[0]); }

  [[gnu::always_inline]] std::uint64_t varint() {
    std::uint64_t number = 0;
    return take_small_varint(rest_, number) ? number : any_varint();
  }

  [[gnu::noinline]] std::uint64_t any_varint() {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint64_t next = byte();
      number |= (next & 0x7FU) << shift;
      if (next < 0x80) return number;
    }
    fail();
  }

  [[gnu::always_inline]] std::int64_t signed_varint() {
    std::uint64_t number = 0;
    return from_zigzag(take_short_varint(rest_, number) ? number : any_varint());
  }

  Value timestamp() {
    const std::int64_t seconds = signed_varint();
    const std::uint64_t nanos = varint();
    if (nanos >= 1'000'000'000) fail();
    return Value::timestamp({seconds, static_cast<std::int32_t>(nanos)});
  }

  Value decimal() {
    const std::string_view unscaled = take(varint());
    const std::uint64_t scale = varint();
    if (scale > expr::kMaxDecimalDigits) fail();
    return expr::decimal_from_unscaled(unscaled, static_cast<std::int64_t>(scale));
  }

  template <typename Builder, typename Part, typename Read>
  [[gnu::noinline]] Value parts(Value (*of_many)(std::vector<Part>), const Read& read) {
    const std::uint64_t count = varint();
    if (count > kMostTrustedParts) {
      std::vector<Part> all;
      while (all.size() < count) all.push_back(read());
      return of_many(std::move(all));
    }
    Builder few(count);
    for (std::uint64_t index = 0; index < count; ++index) few.add(read);
    return std::move(few).finish();
  }

  Value with_branch(int depth) {
    const auto branch = read_big_endian<std::uint16_t>(take(2));
    if ((branch & Value::kBranchBit) == 0 || rest_.starts_with(static_cast<char>(Tag::kBranch))) fail();
    return value(depth).with_branch(branch);
  }

  [[gnu::always_inline]] Value value(int depth) {
    if (depth > expr::kMaxValueDepth) fail();
    const auto tag = static_cast<Tag>(byte());
    if (tag == Tag::kString) return Value::borrowed_string(take(varint()));
    return tag == Tag::kInt ? Value::integer(signed_varint()) : other_value(tag, depth);
  }

  [[gnu::noinline]] Value other_value(Tag tag, int depth) {
    const auto part = [&] { return value(depth + 1); };
    switch (tag) {
      case Tag::kBranch:
        return with_branch(depth);
      case Tag::kNull:
        return {};
      case Tag::kFalse:
        return Value::boolean(false);
      case Tag::kTrue:
        return Value::boolean(true);
      case Tag::kUint:
        return Value::unsigned_integer(varint());
      case Tag::kDouble:
        return Value::real(std::bit_cast<double>(read_big_endian<std::uint64_t>(take(8))));
      case Tag::kDecimal:
        return decimal();
      case Tag::kBytes:
        return Value::borrowed_bytes(take(varint()));
      case Tag::kType:
        return Value::type(take(varint()));
      case Tag::kJson:
        return Value::borrowed_json(take(varint()));
      case Tag::kTimestamp:
        return timestamp();
      case Tag::kDuration:
        return Value::duration(signed_varint());
      case Tag::kEmptyOptional:
        return Value::empty_optional();
      case Tag::kOptional:
        return Value::optional(part());
      case Tag::kList:
        return parts<expr::ListBuilder>(Value::list, part);
      case Tag::kMap:
        return parts<expr::MapBuilder>(Value::map, [&] { return MapEntry{value(depth + 1), value(depth + 1)}; });
      case Tag::kInt:
      case Tag::kString:
        break;
    }
    fail();
  }

  std::string_view rest_;
};

class ExactFormat final : public Format {
 public:
  [[nodiscard]] std::string_view name() const override { return traits().name; }
  [[nodiscard]] const FormatTraits& traits() const override {
    static constexpr FormatTraits kTraits{.name = "exact", .title = "exact", .shown_as_base64 = false};
    return kTraits;
  }
  [[nodiscard]] Value decode(std::string_view bytes) const override { return Reader(bytes).whole(); }
  void encode(const Value& value, std::string& out) const override {
    Appender appender(out);
    appender.put(static_cast<char>(kFirstVersion));
    write(appender, value, out.size());
    appender.flushed();
  }
};

}  // namespace

const FormatPtr& exact_format() {
  static const FormatPtr format = std::make_shared<const ExactFormat>();
  return format;
}

}  // namespace millrace::serde
