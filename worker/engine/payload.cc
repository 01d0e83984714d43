#include "worker/engine/payload.h"

#include <fmt/format.h>

#include <cstdint>

#include "worker/serde/format.h"

namespace millrace::topology {
namespace {

constexpr std::uint8_t kVersion = 1;
constexpr std::uint8_t kOrderedVersion = 2;
constexpr std::uint8_t kHasWindow = 1;
constexpr std::uint8_t kHasOldValue = 2;
constexpr std::uint8_t kHasValue = 4;
constexpr std::uint8_t kHasCopies = 8;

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

void encode(const Record& record, std::string& out, std::optional<Millis> order_time, bool with_nulls) {
  const serde::Format& format = *serde::exact_format();
  const bool has_old_value = with_nulls || !record.old_value.is_null();
  const bool has_value = with_nulls || !record.value.is_null();
  out.clear();
  out += static_cast<char>(order_time ? kOrderedVersion : kVersion);
  out += static_cast<char>((record.window ? kHasWindow : 0) | (has_old_value ? kHasOldValue : 0) |
                           (has_value ? kHasValue : 0) | (record.copies == 1 ? 0 : kHasCopies));
  if (order_time) append_big_endian(out, *order_time);
  if (record.copies != 1) append_big_endian(out, static_cast<std::uint32_t>(record.copies));
  if (record.window) {
    append_big_endian(out, record.window->start);
    append_big_endian(out, record.window->end);
  }
  if (has_old_value) {
    const std::size_t start = out.size();
    format.encode(record.old_value, out);
    std::string size;
    append_big_endian(size, static_cast<std::uint32_t>(out.size() - start));
    out.insert(start, size);
  }
  if (has_value) format.encode(record.value, out);
}

}  // namespace

void encode_payload(const Record& record, std::string& out, std::optional<Millis> order_time) {
  encode(record, out, order_time, /*with_nulls=*/false);
}

void encode_group_change(const Record& record, std::string& out, std::optional<Millis> order_time) {
  encode(record, out, order_time, /*with_nulls=*/true);
}

std::optional<Millis> order_time_in(std::string_view payload) {
  constexpr std::size_t kAt = 2;
  if (payload.size() < kAt + sizeof(Millis) || payload.front() != kOrderedVersion) return std::nullopt;
  return read_big_endian<Millis>(payload.substr(kAt));
}

void decode_payload(std::string_view bytes, Record& record) {
  const serde::Format& format = *serde::exact_format();
  const auto version = take_number<std::uint8_t>(bytes);
  if (version != kVersion && version != kOrderedVersion) {
    throw serde::NewerFormat(fmt::format(
        "a repartition topic holds a record in format {}, from a newer Millrace or another program", version));
  }
  const auto flags = take_number<std::uint8_t>(bytes);
  if (version == kOrderedVersion) take(bytes, sizeof(Millis));
  if ((flags & kHasCopies) != 0) record.copies = take_number<std::uint32_t>(bytes);
  if ((flags & kHasWindow) != 0) {
    const auto start = take_number<Millis>(bytes);
    record.window = {start, take_number<Millis>(bytes)};
  }
  if ((flags & kHasOldValue) != 0) {
    const auto size = take_number<std::uint32_t>(bytes);
    record.old_value = format.decode(take(bytes, size));
  }
  if ((flags & kHasValue) != 0) record.value = format.decode(bytes);
}

}  // namespace millrace::topology
