#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "worker/value/parts.h"
#include "worker/value/value.h"
#include "worker/value/words.h"

namespace millrace::expr {
namespace detail {
extern thread_local constinit std::array<std::uint8_t, 256> likely_places;
}  // namespace detail

// A name that is looked for in many records. They mostly have their fields in one order, so each thread remembers where
// it last found the name. Threads may share it.
class FieldName {
 public:
  explicit FieldName(std::string_view text);

  [[nodiscard]] std::string_view text() const { return text_; }
  // A string that shares nothing with this.
  [[nodiscard]] Value value() const {
    return text_.size() <= detail::Parts::kInlineCapacity ? short_ : Value::string(text_);
  }

  // Only a guess: other names may share it.
  [[nodiscard]] std::uint8_t& likely_place() const { return detail::likely_places[number_]; }

  [[nodiscard, gnu::always_inline]] bool is(const Value& key) const {
    if (detail::Parts::is_inline(key)) return detail::Parts::same_bits(key, short_);
    return key.is(Kind::kString) && same_bytes(key.text(), text_);
  }

  // As Value::find.
  [[nodiscard, gnu::always_inline]] const Value* find_in(const Value& map) const {
    const std::span<const MapEntry> entries = map.entries();
    const std::size_t place = likely_place();
    return place < entries.size() && is(entries[place].key) ? &entries[place].value : search(map);
  }

 private:
  [[nodiscard]] const Value* search(const Value& map) const;

  std::string text_;
  Value short_;  // The name, if it fits within a value. Otherwise one that no map has as a key.
  std::uint8_t number_;
};

}  // namespace millrace::expr
