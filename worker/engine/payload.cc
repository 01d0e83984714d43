#include "worker/engine/payload.h"

#include <fmt/format.h>

#include <cstdint>

#include "worker/serde/format.h"
#include "worker/value/json_document.h"
#include "worker/value/text.h"

namespace millrace::topology {
namespace {

constexpr std::uint8_t kVersion = 1;
constexpr std::uint8_t kOrderedVersion = 2;
constexpr std::uint8_t kNotedVersion = 3;
constexpr std::uint8_t kRowVersion = 4;
constexpr std::uint8_t kNamedVersion = 5;
constexpr std::uint8_t kHasWindow = 1;
constexpr std::uint8_t kHasOldValue = 2;
constexpr std::uint8_t kHasValue = 4;
constexpr std::uint8_t kHasCopies = 8;
constexpr std::uint8_t kOnlyDeletes = 16;
constexpr std::uint8_t kKeyIsJson = 32;
constexpr std::uint8_t kHasNotes = 64;

constexpr std::int64_t kNoOffset = -1;
// The size, and the exact format's start, of notes that hold only an origin. Nearly every record has such notes.
constexpr std::string_view kOriginAlone("\0\0\0\x13\x01\x07\x10", 7);
constexpr std::size_t kOriginBytes = 16;

std::string_view take(std::string_view& rest, std::size_t size) {
  if (rest.size() < size) throw expr::ValueError("the record is cut short; only the app may write to this topic");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

template <typename Int>
Int take_number(std::string_view& rest) {
  return read_big_endian<Int>(take(rest, sizeof(Int)));
}

void append_origin(std::string& out, const RecordOrigin& origin) {
  append_big_endian(out, (std::uint64_t{origin.topic} << 32U) | static_cast<std::uint32_t>(origin.partition));
  append_big_endian(out, origin.offset);
}

void append_with_size(std::string& out, const Value& value) {
  const std::size_t size_at = out.size();
  append_big_endian(out, std::uint32_t{0});
  const std::size_t start = out.size();
  serde::exact_format()->encode(value, out);
  std::string size;
  append_big_endian(size, static_cast<std::uint32_t>(out.size() - start));
  size.copy(out.data() + size_at, size.size());
}

Value take_with_size(std::string_view& rest) {
  const auto size = take_number<std::uint32_t>(rest);
  return serde::exact_format()->decode(take(rest, size));
}

void append_notes(std::string& out, const PayloadNotes& notes) {
  if (notes.key.is_null()) {
    out += kOriginAlone;
    append_origin(out, *notes.origin);
    return;
  }
  std::string bytes;
  append_origin(bytes, notes.origin != nullptr ? *notes.origin : RecordOrigin{.offset = kNoOffset});
  serde::exact_format()->encode(notes.key, bytes);
  append_with_size(out, Value::borrowed_bytes(bytes));
}

void take_notes(std::string_view& rest, Record& record, RecordOrigin& origin) {
  std::string_view notes;
  Value whole;
  if (rest.starts_with(kOriginAlone)) {
    rest.remove_prefix(kOriginAlone.size());
    notes = take(rest, kOriginBytes);
  } else if (whole = take_with_size(rest); whole.is(expr::Kind::kBytes)) {
    notes = whole.text();
  }
  origin = {take_number<std::uint32_t>(notes), take_number<std::int32_t>(notes), take_number<std::int64_t>(notes)};
  if (origin.offset != kNoOffset) record.origin = &origin;
  if (!notes.empty()) record.key = serde::exact_format()->decode(notes).owned();
}

Value parsed_key(const Value& key) {
  if (!key.is(expr::Kind::kString)) return key;
  if (const auto number = expr::parse_number<std::int64_t>(key.text())) return Value::integer(*number);
  return expr::unwrapped(Value::json(key.text()));
}

void encode(const Record& record, std::string& out, const PayloadNotes& notes, bool with_nulls) {
  const bool has_notes = notes.origin != nullptr || !notes.key.is_null();
  const bool has_topic = notes.names_topic && notes.origin != nullptr && !notes.origin->topic_name.empty();
  // From version 3 on, an old value always follows the notes.
  const bool has_old_value = with_nulls || has_topic || record.row_id != 0 || !record.old_value.is_null();
  const bool has_value = with_nulls || !record.value.is_null();
  std::uint8_t version = notes.order_time ? kOrderedVersion : kVersion;
  if (has_notes && has_old_value) version = kNotedVersion;
  if (record.row_id != 0) version = kRowVersion;
  if (has_topic) version = kNamedVersion;
  out.clear();
  out += static_cast<char>(version);
  out += static_cast<char>((record.window ? kHasWindow : 0) | (has_old_value || has_notes ? kHasOldValue : 0) |
                           (has_value ? kHasValue : 0) | (record.copies == 1 ? 0 : kHasCopies) |
                           (record.only_deletes ? kOnlyDeletes : 0) | (notes.key_is_json ? kKeyIsJson : 0) |
                           (has_notes ? kHasNotes : 0));
  if (version != kVersion) append_big_endian(out, notes.order_time.value_or(record.timestamp));
  if (version >= kRowVersion) append_big_endian(out, record.row_id);
  if (record.copies != 1) append_big_endian(out, static_cast<std::uint32_t>(record.copies));
  if (record.window) {
    append_big_endian(out, record.window->start);
    append_big_endian(out, record.window->end);
  }
  if (has_topic) {
    out += static_cast<char>(notes.origin->topic_name.size());
    out += notes.origin->topic_name;
  }
  if (has_notes) append_notes(out, notes);
  if (has_old_value) append_with_size(out, record.old_value);
  if (has_value) serde::exact_format()->encode(record.value, out);
}

bool has_order_time(std::uint8_t version) { return version >= kOrderedVersion && version <= kNamedVersion; }

}  // namespace

void encode_payload(const Record& record, std::string& out, const PayloadNotes& notes) {
  encode(record, out, notes, /*with_nulls=*/false);
}

void encode_group_change(const Record& record, std::string& out, const PayloadNotes& notes) {
  encode(record, out, notes, /*with_nulls=*/true);
}

std::optional<Millis> order_time_in(std::string_view payload) {
  constexpr std::size_t kAt = 2;
  if (payload.size() < kAt + sizeof(Millis) || !has_order_time(static_cast<std::uint8_t>(payload.front())))
    return std::nullopt;
  return read_big_endian<Millis>(payload.substr(kAt));
}

void decode_payload(std::string_view bytes, Record& record, RecordOrigin& origin) {
  const auto version = take_number<std::uint8_t>(bytes);
  if (version != kVersion && !has_order_time(version)) {
    throw serde::NewerFormat(fmt::format(
        "a repartition topic holds a record in format {}, from a newer Millrace or another program", version));
  }
  const auto flags = take_number<std::uint8_t>(bytes);
  record.only_deletes = (flags & kOnlyDeletes) != 0;
  if ((flags & kKeyIsJson) != 0) record.key = parsed_key(record.key);
  if (has_order_time(version)) take(bytes, sizeof(Millis));
  if (version >= kRowVersion) record.row_id = take_number<std::uint64_t>(bytes);
  if ((flags & kHasCopies) != 0) record.copies = take_number<std::uint32_t>(bytes);
  if ((flags & kHasWindow) != 0) {
    const auto start = take_number<Millis>(bytes);
    record.window = {start, take_number<Millis>(bytes)};
  }
  const bool has_notes = (flags & kHasNotes) != 0;
  const std::string_view topic = version == kNamedVersion ? take(bytes, take_number<std::uint8_t>(bytes)) : "";
  if (has_notes) take_notes(bytes, record, origin);
  origin.topic_name = topic;
  if ((flags & kHasOldValue) != 0 && (!has_notes || version >= kNotedVersion)) record.old_value = take_with_size(bytes);
  if ((flags & kHasValue) != 0) record.value = serde::exact_format()->decode(bytes);
}

}  // namespace millrace::topology
