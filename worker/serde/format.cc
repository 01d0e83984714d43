#include "worker/serde/format.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <bit>
#include <utility>

#include "worker/serde/conversions.h"
#include "worker/value/json.h"
#include "worker/value/json_scan.h"

namespace millrace::serde {
namespace {

using expr::Kind;
using expr::Value;
using expr::ValueError;

[[noreturn]] void refuse(const Format& format, const Value& value) {
  throw ValueError(fmt::format("{} ({}) cannot be written in the format `{}`; convert it, or name another format",
                               expr::describe(value), value.type_name(), format.name()));
}

void expect_size(const Format& format, std::string_view bytes, std::size_t size) {
  if (bytes.size() == size) return;
  throw ValueError(fmt::format("the format `{}` takes {} bytes, not {}; check which format the topic has",
                               format.name(), size, bytes.size()));
}

class StringFormat final : public Format {
 public:
  [[nodiscard]] std::string_view name() const override { return "string"; }
  [[nodiscard]] Value decode(std::string_view bytes) const override {
    Value text = Value::borrowed_string(bytes);
    if (expr::is_utf8(bytes)) return text;
    throw ValueError(
        fmt::format("{} is not UTF-8, as the format `string` needs; for binary data name `bytes`, `long` "
                    "or another format",
                    expr::describe(text)));
  }
  void encode(const Value& value, std::string& out) const override {
    const Value plain = stand_in(value);
    expr::append_text(out, plain.is(Kind::kBytes) ? decode(plain.text()) : plain);
  }
  [[nodiscard]] NullableBytes encoded_view(const Value& value) const override {
    return value.is(Kind::kString) ? NullableBytes(value.text()) : std::nullopt;
  }
};

class JsonFormat final : public Format {
 public:
  [[nodiscard]] std::string_view name() const override { return "json"; }
  [[nodiscard]] Value decode(std::string_view bytes) const override { return Value::borrowed_json(bytes); }
  void encode(const Value& value, std::string& out) const override {
    if (value.is(Kind::kJson)) {
      out += value.json_bytes();
    } else {
      expr::append_json(out, value);
    }
  }
  [[nodiscard]] NullableBytes encoded_view(const Value& value) const override {
    return value.is(Kind::kJson) ? NullableBytes(value.json_bytes()) : std::nullopt;
  }
};

template <typename Int>
class IntegerFormat final : public Format {
 public:
  [[nodiscard]] std::string_view name() const override { return sizeof(Int) == 8 ? "long" : "int"; }
  [[nodiscard]] Value decode(std::string_view bytes) const override {
    expect_size(*this, bytes, sizeof(Int));
    return Value::integer(read_big_endian<Int>(bytes));
  }
  void encode(const Value& value, std::string& out) const override {
    const auto number = value.is(Kind::kInt) ? value.as_int() : whole_number(stand_in(value).resolved());
    if (!number || !std::in_range<Int>(*number)) refuse(*this, value);
    append_big_endian(out, static_cast<Int>(*number));
  }
};

class DoubleFormat final : public Format {
 public:
  [[nodiscard]] std::string_view name() const override { return "double"; }
  [[nodiscard]] Value decode(std::string_view bytes) const override {
    expect_size(*this, bytes, sizeof(double));
    return Value::real(std::bit_cast<double>(read_big_endian<std::uint64_t>(bytes)));
  }
  void encode(const Value& value, std::string& out) const override {
    const std::optional<double> number = real_number(stand_in(value).resolved());
    if (!number) refuse(*this, value);
    append_big_endian(out, std::bit_cast<std::uint64_t>(*number));
  }
};

class BytesFormat final : public Format {
 public:
  [[nodiscard]] std::string_view name() const override { return "bytes"; }
  [[nodiscard]] Value decode(std::string_view bytes) const override { return Value::borrowed_bytes(bytes); }
  void encode(const Value& value, std::string& out) const override {
    const Value plain = stand_in(value);
    const NullableBytes bytes = encoded_view(plain);
    if (!bytes) refuse(*this, value);
    out += *bytes;
  }
  [[nodiscard]] NullableBytes encoded_view(const Value& value) const override {
    if (value.is(Kind::kJson)) return value.json_bytes();
    return value.is(Kind::kBytes) || value.is(Kind::kString) ? NullableBytes(value.text()) : std::nullopt;
  }
};

template <typename Concrete>
const FormatPtr& instance() {
  static const FormatPtr format = std::make_shared<const Concrete>();
  return format;
}

bool shows_as_base64(const Format& format) {
  for (const FormatPtr* readable :
       {&json_format(), &string_format(), &long_format(), &int_format(), &double_format()}) {
    if (readable->get() == &format) return false;
  }
  return &format != exact_format().get() && !is_avro(format);
}

}  // namespace

const FormatPtr& string_format() { return instance<StringFormat>(); }
const FormatPtr& json_format() { return instance<JsonFormat>(); }
const FormatPtr& long_format() { return instance<IntegerFormat<std::int64_t>>(); }
const FormatPtr& int_format() { return instance<IntegerFormat<std::int32_t>>(); }
const FormatPtr& double_format() { return instance<DoubleFormat>(); }
const FormatPtr& bytes_format() { return instance<BytesFormat>(); }

const FormatPtr& format_named(std::string_view name) {
  for (const FormatPtr* format :
       {&string_format(), &json_format(), &long_format(), &int_format(), &double_format(), &bytes_format()}) {
    if ((*format)->name() == name) return *format;
  }
  throw std::invalid_argument(fmt::format("there is no format {}; use string, json, long, int, double or bytes",
                                          expr::describe(Value::borrowed_string(name))));
}

std::string bytes_from_natural_json(const Format& format, std::string_view json) {
  const Value value = Value::borrowed_json(json);
  std::string bytes;
  if (!shows_as_base64(format)) {
    format.encode(value, bytes);
  } else if (const Value text = value.resolved();
             !text.is(Kind::kString) || !absl::Base64Unescape(text.text(), &bytes)) {
    throw ValueError(
        fmt::format("{} is not a base64 string, as the format `{}` needs", expr::describe(value), format.name()));
  }
  return bytes;
}

void append_natural_json(std::string& out, const Format& format, std::string_view bytes) {
  out += expr::to_json_line(shows_as_base64(format) ? Value::borrowed_bytes(bytes) : format.decode(bytes));
}

}  // namespace millrace::serde
