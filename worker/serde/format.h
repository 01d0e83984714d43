#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/base/bytes.h"
#include "worker/value/value.h"

namespace millrace::serde {

// Turns a record's key or value into a Value and back. Threads share one instance. Null never reaches a format: it is
// Kafka's null in all of them. Both directions throw expr::ValueError for what does not fit.
class Format {
 public:
  virtual ~Format() = default;
  [[nodiscard]] virtual std::string_view name() const = 0;
  // The result may borrow from `bytes`.
  [[nodiscard]] virtual expr::Value decode(std::string_view bytes) const = 0;
  // Appends to `out`.
  virtual void encode(const expr::Value& value, std::string& out) const = 0;
  // What `encode` would append, where `value` already holds those very bytes.
  [[nodiscard]] virtual NullableBytes encoded_view(const expr::Value& /*value*/) const { return std::nullopt; }
};

using FormatPtr = std::shared_ptr<const Format>;

inline expr::Value decode(const Format& format, NullableBytes bytes) {
  return bytes ? format.decode(*bytes) : expr::Value();
}

// The result points into `value` or `scratch`, which is overwritten.
inline NullableBytes encode(const Format& format, const expr::Value& value, std::string& scratch) {
  if (value.is_null()) return std::nullopt;
  if (const NullableBytes view = format.encoded_view(value)) return std::string_view(view->data(), view->size());
  scratch.clear();
  format.encode(value, scratch);
  return scratch;
}

// UTF-8. A number is written as its decimal text, and a bool, list or map as its JSON.
const FormatPtr& string_format();
// Decoding parses nothing: damage shows when the value is first read, or on Value::validate.
const FormatPtr& json_format();
// Big-endian, as the Java serdes.
const FormatPtr& long_format();
const FormatPtr& int_format();
const FormatPtr& double_format();
const FormatPtr& bytes_format();
// For the values of stores and repartition topics. It is versioned, and keeps every value's type exactly.
const FormatPtr& exact_format();

// One of the six above that a manifest may name. Throws std::invalid_argument for any other name.
const FormatPtr& format_named(std::string_view name);

// The name of an Avro format that was given no schema, and the start of the others'. See avro/format.h.
inline constexpr std::string_view kAvro = "avro";
inline bool is_avro(const Format& format) { return format.name().starts_with(kAvro); }

// Thrown for stored data that a newer Millrace wrote. It is no fault of the record, so `onError` must not take it.
class NewerFormat : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// `millrace run` shows a key or value as its natural JSON: `bytes` and users' formats in base64, the others as they
// read. JSON null stands for Kafka's null, which callers handle. Both throw expr::ValueError.
std::string bytes_from_natural_json(const Format& format, std::string_view json);
void append_natural_json(std::string& out, const Format& format, std::string_view bytes);

}  // namespace millrace::serde
