#include "worker/value/field_name.h"

#include <atomic>

namespace millrace::expr {
namespace {

std::uint8_t next_number() {
  static std::atomic<std::uint8_t> last = 0;
  return ++last;
}

}  // namespace

thread_local constinit std::array<std::uint8_t, 256> detail::likely_places{};

FieldName::FieldName(std::string_view text)
    : text_(text),
      short_(text.size() <= detail::Parts::kInlineCapacity ? Value::string(text) : Value::error("")),
      number_(next_number()) {}

const Value* FieldName::search(const Value& map) const {
  const Value* found = map.find(Value::borrowed_string(text_));
  if (found != nullptr) {
    const auto bytes = reinterpret_cast<const char*>(found) - reinterpret_cast<const char*>(map.entries().data());
    likely_place() = static_cast<std::uint8_t>(static_cast<std::size_t>(bytes) / sizeof(MapEntry));
  }
  return found;
}

}  // namespace millrace::expr
