#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "worker/state/schema/changelog.h"
#include "worker/state/schema/store_encoding.h"

namespace millrace::state {

// A store's metadata. Each commit writes it under kSummaryKey, atomically with the entries.
struct Summary {
  StorePosition position;
  Millis newest = -1;         // The latest time of any entry that was written.
  std::int32_t sequence = 0;  // The last sequence number that a duplicate was given.
  bool operator==(const Summary&) const = default;
};

std::string encode_summary(const StoreEncoding& encoding, const Summary& summary);

// Empty if it was written under another fingerprint. Throws StateDamaged, naming `store`, if it is cut short or of a
// newer version.
std::optional<Summary> decode_summary(const StoreEncoding& encoding, std::string_view bytes, const std::string& store);

// The time before which entries had expired when it was written, under the settings of that moment. kEarliest if it
// does not say, or has another fingerprint. Throws likewise.
Millis decode_expired_before(const StoreEncoding& encoding, std::string_view bytes, const std::string& store);

}  // namespace millrace::state
