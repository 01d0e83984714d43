#pragma once

#include <cstdint>
#include <map>
#include <string>

// The records that an app's steps drop, as the workers count them.
namespace millrace::op {

struct DropCause {
  std::string flow;
  std::string step;
  std::string reason;

  bool operator==(const DropCause&) const = default;
  // Drops that no manifest asks for come first, and duplicates last. Counts play no part, so the order is stable.
  bool operator<(const DropCause& other) const;
};

// Records by cause, for the first api::kMaxDropCauses.
using DropCounts = std::map<DropCause, std::int64_t>;

void add_drops(DropCounts& counts, const DropCause& cause, std::int64_t records);

}  // namespace millrace::op
