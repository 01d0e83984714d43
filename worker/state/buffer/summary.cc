#include "worker/state/buffer/summary.h"

#include <utility>

#include "worker/state/engines/damage.h"

namespace millrace::state {
namespace {

constexpr char kPlainVersion = 1;
constexpr char kVersionWithExpiry = 2;

void append_text(std::string_view text, std::string& out) {
  append_big_endian(out, static_cast<std::uint32_t>(text.size()));
  out.append(text);
}

class SummaryParser {
 public:
  SummaryParser(std::string_view bytes, std::string_view store) : rest_(bytes), store_(store) {}

  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) throw StateDamaged("", "the summary of store '" + std::string(store_) + "' is cut short");
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  template <typename Int>
  Int number() {
    return read_big_endian<Int>(bytes(sizeof(Int)));
  }
  std::string_view text() { return bytes(number<std::uint32_t>()); }

 private:
  std::string_view rest_;
  std::string_view store_;
};

struct Decoded {
  std::optional<Summary> summary;
  Millis expired_before = kEarliest;
};

Decoded decode(const StoreEncoding& encoding, std::string_view bytes, const std::string& store) {
  SummaryParser parser(bytes, store);
  const auto version = parser.number<std::uint8_t>();
  if (version != kPlainVersion && version != kVersionWithExpiry) {
    throw StateDamaged(
        "", "store '" + store + "' has format " + std::to_string(version) + ", which this Millrace cannot read");
  }
  if (const auto expected = encoding.fingerprint(); parser.bytes(expected.size()) != expected) return {};
  Summary summary;
  summary.newest = parser.number<Millis>();
  summary.sequence = parser.number<std::int32_t>();
  summary.position.offset = parser.number<std::int64_t>();
  summary.position.caught_up_at_ms = parser.number<Millis>();
  summary.position.topic_id = parser.text();
  summary.position.partitions = parser.text();
  return {std::move(summary), version == kVersionWithExpiry ? parser.number<Millis>() : kEarliest};
}

}  // namespace

std::string encode_summary(const StoreEncoding& encoding, const Summary& summary) {
  const bool may_have_expired = encoding.timed() && summary.newest >= 0;
  std::string out(1, may_have_expired ? kVersionWithExpiry : kPlainVersion);
  out += encoding.fingerprint();
  append_big_endian(out, summary.newest);
  append_big_endian(out, summary.sequence);
  append_big_endian(out, summary.position.offset);
  append_big_endian(out, summary.position.caught_up_at_ms);
  append_text(summary.position.topic_id, out);
  append_text(summary.position.partitions, out);
  if (may_have_expired) append_big_endian(out, encoding.expired_before(summary.newest));
  return out;
}

std::optional<Summary> decode_summary(const StoreEncoding& encoding, std::string_view bytes, const std::string& store) {
  return decode(encoding, bytes, store).summary;
}

Millis decode_expired_before(const StoreEncoding& encoding, std::string_view bytes, const std::string& store) {
  return decode(encoding, bytes, store).expired_before;
}

}  // namespace millrace::state
