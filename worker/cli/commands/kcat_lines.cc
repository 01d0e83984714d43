#include "worker/cli/commands/kcat_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

#include "common/base/text.h"
#include "worker/value/json.h"

namespace millrace::cli {
namespace {

using expr::Kind;
using expr::Value;

constexpr std::string_view kRemedy = "give the output of `kcat -C -J`, as it is";
// A byte that is not UTF-8 passes the parser as a private character, from U+10F000 on: these bytes and two more.
constexpr std::string_view kCarrier = "\xF4\x8F";

std::string as_utf8(std::string_view bytes) {
  constexpr std::size_t kPieceBytes = 256;
  std::string text;
  while (!bytes.empty()) {
    std::string_view valid = bytes.substr(0, spec::valid_utf8_length(bytes.substr(0, kPieceBytes)));
    valid = valid.substr(0, valid.find(kCarrier));
    text += valid;
    bytes.remove_prefix(valid.size());
    if (!valid.empty()) continue;
    const auto byte = static_cast<unsigned char>(bytes.front());
    text += kCarrier;
    text += static_cast<char>(0x80U | (byte >> 6U));
    text += static_cast<char>(0x80U | (byte & 0x3FU));
    bytes.remove_prefix(1);
  }
  return text;
}

std::string as_bytes(std::string_view text) {
  std::string bytes;
  for (std::size_t at = text.find(kCarrier); at != std::string_view::npos; at = text.find(kCarrier)) {
    const unsigned high = static_cast<unsigned char>(text[at + 2]) & 0x3FU;
    const unsigned low = static_cast<unsigned char>(text[at + 3]) & 0x3FU;
    bytes += text.substr(0, at);
    if (high < 4) {
      bytes += static_cast<char>((high << 6U) | low);
    } else {
      bytes += text.substr(at, 4);  // It was written as an escape.
    }
    text.remove_prefix(at + 4);
  }
  return bytes.append(text);
}

bool has(const Value& object, std::string_view field) { return object.find(Value::borrowed_string(field)) != nullptr; }

bool has_kcat_fields(const Value& object) {
  constexpr std::array<std::string_view, 5> kAlways = {"topic", "partition", "offset", "key", "payload"};
  return object.is(Kind::kMap) && std::ranges::all_of(kAlways, [&](auto field) { return has(object, field); });
}

[[noreturn]] void refuse(std::string_view field, const Value& found, std::string_view wanted) {
  throw std::runtime_error(fmt::format("{}: {} is not {}; {}", field, expr::describe(found), wanted, kRemedy));
}

std::optional<std::string> bytes_of(std::string_view field, const Value& json) {
  const Value text = json.resolved();
  if (text.is_null()) return std::nullopt;
  if (!text.is(Kind::kString)) refuse(field, text, "a string");
  return as_bytes(text.text());
}

std::int64_t integer_of(const Value& object, std::string_view field) {
  const Value number = object.field(field).resolved();
  if (!number.is(Kind::kInt)) refuse(field, number, "a whole number");
  return number.as_int();
}

KcatRecord::Part part_of(const Value& object, const std::string& field, std::string_view schema_field) {
  // The part is null then, and would pass for a tombstone.
  if (has(object, field + "_error")) {
    throw std::runtime_error(fmt::format("kcat could not decode the {}: {}; check its -s and -r, or remove the line",
                                         field, expr::describe(object.field(field + "_error"))));
  }
  const Value part = object.field(field).resolved();
  if (part.is_null() || (part.is(Kind::kString) && !has(object, schema_field))) return {bytes_of(field, part)};
  return {as_bytes(expr::to_json(object.field(field))), true};
}

// Names and values alternate in a list. Other versions write an object, of values or of lists of them.
void read_headers(const Value& headers, KcatRecord& record) {
  if (headers.is(Kind::kMap)) {
    for (const auto& [name, json] : headers.entries()) {
      const Value values = json.resolved();
      for (const Value& value : values.is(Kind::kList) ? values.items() : std::span(&values, 1)) {
        record.headers.emplace_back(as_bytes(name.text()), bytes_of("headers", value));
      }
    }
  } else if (headers.is(Kind::kList) && headers.items().size() % 2 == 0) {
    for (std::size_t i = 0; i < headers.items().size(); i += 2) {
      record.headers.emplace_back(bytes_of("headers", headers.items()[i]).value_or(""),
                                  bytes_of("headers", headers.items()[i + 1]));
    }
  } else if (!headers.is_null()) {
    refuse("headers", headers, "a list of names and values");
  }
}

}  // namespace

bool is_kcat_line(std::string_view line) {
  try {
    const std::string text = as_utf8(line);
    return has_kcat_fields(Value::borrowed_json(text).resolved());
  } catch (const expr::ValueError&) {
    return false;
  }
}

KcatRecord parse_kcat_line(std::string_view line) {
  const std::string text = as_utf8(line);
  try {
    const Value object = Value::borrowed_json(text).resolved();
    if (!has_kcat_fields(object)) {
      throw std::runtime_error(fmt::format("it lacks one of topic, partition, offset, key and payload; {}", kRemedy));
    }
    KcatRecord record{.topic = bytes_of("topic", object.field("topic")).value_or(""),
                      .partition = integer_of(object, "partition"),
                      .key = part_of(object, "key", "key_schema_id"),
                      .value = part_of(object, "payload", "value_schema_id")};
    if (has(object, "ts")) record.timestamp = integer_of(object, "ts");
    read_headers(object.field("headers").resolved(), record);
    return record;
  } catch (const expr::ValueError& error) {
    throw std::runtime_error(fmt::format("{}; {}", error.what(), kRemedy));
  }
}

}  // namespace millrace::cli
