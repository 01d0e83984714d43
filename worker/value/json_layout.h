#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/value/json_scan.h"

namespace millrace::expr {

// The text of a JSON object without its values: the names, in their order, and the marks and spacing around them. The
// records of a topic mostly share one, and comparing with it takes under half the time of `scan_json`.
class JsonLayout {
 public:
  static constexpr std::size_t kMostMembers = 128;
  static constexpr std::size_t kMostTextBytes = 4096;
  static constexpr std::size_t kPaddingBytes = 16;

  // Takes that of an object with these members, unless a name has an escape or comes twice.
  void learn(std::string_view text, std::span<const JsonMember> members);

  // Whether `text`, which kPaddingBytes of zeros must follow, has this layout. If so, `members` and `seen` are as
  // `scan_json` would leave them. It throws for a damaged value just what that would.
  bool match(std::string_view text, std::vector<JsonMember>& members, JsonSeen& seen) const;

 private:
  // What comes before a value, or after the last.
  struct Gap {
    std::array<std::uint64_t, 2> start{};
    std::array<std::uint64_t, 2> mask{};
    std::uint32_t size = 0;
    std::uint32_t text_offset = 0;
    std::uint32_t name_offset = 0;  // Within the gap.
    std::uint32_t name_size = 0;
  };

  [[nodiscard]] bool is_at(const Gap& gap, const char* at, const char* end) const;

  std::vector<Gap> gaps_;
  std::string text_;  // Of all the gaps.
};

// The layouts that one thread has met lately. They take under 500 KiB.
class JsonLayouts {
 public:
  struct Scanned {
    bool has_escapes = false;
    bool has_layout = false;  // Then no name has an escape or comes twice.
  };

  // As `scan_json`.
  Scanned scan(std::string_view text, std::vector<JsonMember>& members);

 private:
  // For the objects whose first names start alike.
  struct Set {
    std::array<JsonLayout, 2> layouts;
    std::uint8_t last_matched = 0;
    std::uint8_t misses = 0;
  };

  std::array<Set, 16> sets_;
};

}  // namespace millrace::expr
