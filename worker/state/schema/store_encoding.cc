#include "worker/state/schema/store_encoding.h"

#include <algorithm>
#include <array>

namespace millrace::state {
namespace {

constexpr char kEntryTag = 'd';
constexpr char kIndexTag = 't';
constexpr Millis kShortestSegmentMs = 60'000;
constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63U;
constexpr std::size_t kNumberBytes = 8;
constexpr std::string_view kKeyEnd{"\0\x01", 2};

// With the sign bit flipped, numbers sort as their bytes do.
std::uint64_t ordered(std::int64_t number) { return static_cast<std::uint64_t>(number) ^ kSignBit; }

std::int64_t read_ordered(std::string_view bytes) {
  return static_cast<std::int64_t>(read_big_endian<std::uint64_t>(bytes) ^ kSignBit);
}

// Escaping, with kKeyEnd after it, keeps keys in order whatever follows them, and keeps one key's entries apart from a
// longer key's.
void append_escaped(std::string_view key, std::string& out) {
  for (auto zero = key.find('\0'); zero != std::string_view::npos; zero = key.find('\0')) {
    out.append(key.substr(0, zero + 1)).push_back('\xff');
    key.remove_prefix(zero + 1);
  }
  out.append(key);
}

std::string_view unescape(std::string_view escaped, std::string& scratch) {
  escaped.remove_suffix(kKeyEnd.size());
  if (escaped.find('\0') == std::string_view::npos) return escaped;
  scratch.clear();
  for (std::size_t i = 0; i < escaped.size(); i += escaped[i] == '\0' ? 2 : 1) scratch.push_back(escaped[i]);
  return scratch;
}

std::string tagged(char tag, std::uint64_t number) {
  std::string out(1, tag);
  append_big_endian(out, number);
  return out;
}

char* write_number(std::uint64_t number, char* at) {
#pragma GCC unroll 8  // The compiler then sees a byte swap.
  for (std::size_t i = 0; i < kNumberBytes; ++i) at[i] = static_cast<char>(number >> (8 * (kNumberBytes - 1 - i)));
  return at + kNumberBytes;
}

// Joins make several of these for each record, so the parts go into `out` in as few calls as they can.
void append_in_segment(std::uint64_t segment, const EntryId& id, std::string& out) {
  std::array<char, 1 + kNumberBytes> head{kEntryTag};
  write_number(segment, head.data() + 1);
  out.append(head.data(), head.size());
  append_escaped(id.key, out);
  std::array<char, kKeyEnd.size() + (2 * kNumberBytes)> rest{kKeyEnd[0], kKeyEnd[1]};
  write_number(ordered(id.tail), write_number(ordered(id.time), rest.data() + kKeyEnd.size()));
  out.append(rest.data(), rest.size());
}

std::size_t changelog_bytes(EntryTail tail) {
  if (tail == EntryTail::kNone) return 0;
  return tail == EntryTail::kSequence ? sizeof(std::int32_t) : sizeof(Millis);
}

}  // namespace

std::optional<std::string> after_prefix(std::string_view prefix) {
  const auto last = prefix.find_last_not_of('\xff');
  if (last == std::string_view::npos) return std::nullopt;
  std::string after(prefix.substr(0, last + 1));
  after.back() = static_cast<char>(static_cast<std::uint8_t>(after.back()) + 1);
  return after;
}

std::string_view shared_prefix(std::string_view engine_key) {
  const auto end =
      engine_key.starts_with(kEntryTag) ? engine_key.find(kKeyEnd, 1 + kNumberBytes) : std::string_view::npos;
  return engine_key.substr(0, end == std::string_view::npos ? 0 : end + kKeyEnd.size());
}

Millis time_in_key(std::string_view engine_key) {
  return read_ordered(engine_key.substr(engine_key.front() == kIndexTag ? 1 : engine_key.size() - (2 * kNumberBytes)));
}

StoreEncoding::StoreEncoding(const StoreDefinition& definition)
    : schema_(definition.schema()),
      kind_(definition.kind),
      duplicates_(schema_.tail == EntryTail::kSequence && definition.keeps_duplicates),
      indexed_(timed() && definition.indexed_by_time),
      retention_ms_(timed() ? std::max<Millis>(definition.retention_ms, 0) : 0),
      lead_ms_(definition.lead_ms),
      segment_ms_(static_cast<std::uint64_t>(std::max(retention_ms_ / 2, kShortestSegmentMs))) {}

Millis StoreEncoding::expired_before(Millis newest) const {
  if (!timed()) return kEarliest;
  return std::min(newest - retention_ms_ - lead_ms_, kLatest - 1) + 1;
}

std::string_view StoreEncoding::changelog_key(const EntryId& id, std::string& scratch) const {
  if (!timed()) return id.key;
  scratch.assign(id.key);
  append_big_endian(scratch, id.time);
  if (schema_.tail == EntryTail::kWindowStart) {
    append_big_endian(scratch, id.tail);
  } else if (schema_.tail == EntryTail::kSequence) {
    append_big_endian(scratch, static_cast<std::int32_t>(id.tail));
  }
  return scratch;
}

std::optional<EntryId> StoreEncoding::parse_changelog_key(std::string_view bytes) const {
  if (!timed()) return EntryId{bytes};
  const std::size_t suffix = kNumberBytes + changelog_bytes(schema_.tail);
  if (bytes.size() < suffix) return std::nullopt;
  EntryId id{bytes.substr(0, bytes.size() - suffix)};
  id.time = read_big_endian<Millis>(bytes.substr(id.key.size()));
  const auto tail = bytes.substr(id.key.size() + kNumberBytes);
  if (schema_.tail == EntryTail::kWindowStart) id.tail = read_big_endian<Millis>(tail);
  if (duplicates_) id.tail = read_big_endian<std::int32_t>(tail);
  return id;
}

void StoreEncoding::append_key(Order order, const EntryId& id, std::string& out) const {
  if (!timed()) {
    out.append(1, kEntryTag).append(id.key);
  } else if (order == Order::kByKey) {
    append_in_segment(segment_of(id.time), id, out);
  } else {
    out.push_back(kIndexTag);
    append_big_endian(out, ordered(id.time));
    append_escaped(id.key, out);
    out.append(kKeyEnd);
    append_big_endian(out, ordered(id.tail));
  }
}

EntryId StoreEncoding::parse_key(std::string_view bytes, std::string& scratch) const {
  const bool is_index = bytes.front() == kIndexTag;
  bytes.remove_prefix(1);
  if (!timed()) return {bytes};
  const auto tail = bytes.size() - kNumberBytes;
  const auto key_end = is_index ? tail : tail - kNumberBytes;
  return {.key = unescape(bytes.substr(kNumberBytes, key_end - kNumberBytes), scratch),
          .time = read_ordered(bytes.substr(is_index ? 0 : key_end)),
          .tail = read_ordered(bytes.substr(tail))};
}

KeyRange StoreEncoding::range_of_keys(std::string_view from, std::optional<std::string_view> to) {
  KeyRange range{std::string(1, kEntryTag), std::string(1, to ? kEntryTag : kEntryTag + 1)};
  range.from.append(from);
  if (to) range.to.append(*to);
  return range;
}

std::vector<KeyRange> StoreEncoding::ranges_of_entries(const EntryId& first, const std::optional<EntryId>& last,
                                                       Millis from, Millis to) const {
  if (!timed()) return {range_of_keys(first.key, last ? std::optional(std::string(last->key) + '\0') : std::nullopt)};
  std::vector<KeyRange> ranges;
  if (from > to) return ranges;
  for (auto segment = segment_of(from); segment <= segment_of(to); ++segment) {
    KeyRange& range = ranges.emplace_back();
    append_in_segment(segment, first, range.from);
    if (last) {
      append_in_segment(segment, *last, range.to);
      range.to.push_back('\0');
    } else {
      range.to = tagged(kEntryTag, segment + 1);
    }
  }
  return ranges;
}

void StoreEncoding::range_in_segment(std::uint64_t segment, std::string_view key, Millis from, Millis to,
                                     KeyRange& range) {
  range.from.clear();
  append_in_segment(segment, {key, from, kEarliest}, range.from);
  range.to = range.from;
  write_number(ordered(kLatest), write_number(ordered(to), &range.to[range.to.size() - (2 * kNumberBytes)]));
  range.to.push_back('\0');
}

KeyRange StoreEncoding::range_of_times(Millis from, Millis to) {
  return {tagged(kIndexTag, ordered(from)),
          to == kLatest ? std::string(kAfterEntryKeys) : tagged(kIndexTag, ordered(to + 1))};
}

std::vector<KeyRange> StoreEncoding::newly_expired(Millis before, Millis now) const {
  const auto was_live = segment_of(expired_before(before));
  const auto live = segment_of(expired_before(now));
  if (live <= was_live) return {};
  std::vector<KeyRange> ranges{{tagged(kEntryTag, was_live), tagged(kEntryTag, live)}};
  if (indexed_) ranges.push_back({tagged(kIndexTag, was_live * segment_ms_), tagged(kIndexTag, live * segment_ms_)});
  return ranges;
}

std::uint64_t StoreEncoding::segment_of(Millis time) const { return ordered(time) / segment_ms_; }

std::string StoreEncoding::fingerprint() const {
  std::string out{static_cast<char>(kind_), static_cast<char>(duplicates_), static_cast<char>(indexed_)};
  append_big_endian(out, retention_ms_);
  return out;
}

}  // namespace millrace::state
