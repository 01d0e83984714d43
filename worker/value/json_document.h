#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/value/field_name.h"
#include "worker/value/json_scan.h"
#include "worker/value/value.h"
#include "worker/value/words.h"

namespace millrace::expr {
namespace detail {

// What the copies of a kJson value share. The first read checks the text and notes where its members lie; only the
// members that are asked for become values. Documents are recycled, so a record costs no allocation.
class JsonDocument : public Node {
 public:
  static void release(JsonDocument* document) noexcept;
  static JsonDocument& of(const Value& json) { return *static_cast<JsonDocument*>(json.body_.node); }

  [[nodiscard]] std::string_view arrived() const { return arrived_.text(); }
  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] bool is_object() const { return text_.starts_with('{'); }
  [[nodiscard]] bool is_container() const { return is_object() || text_.starts_with('['); }
  [[nodiscard]] Value owning_copy() const;

  void validate() {
    if (!valid_) scan();
  }
  // Of an object. Returns whether it has the field.
  bool find(std::string_view name, Value& found);
  // The same where it is quick: null also for some fields that `find` finds, and for what is no object.
  [[gnu::always_inline]] const JsonMember* member_named(const FieldName& name) {
    if (!scanned_) [[unlikely]] {
      if (!is_object()) return nullptr;
      scan();
    }
    const std::size_t place = name.likely_place();
    const bool is_there =
        has_layout_ && place < members_.size() && same_bytes(spelling_of(members_[place]), name.text());
    return is_there ? &members_[place] : search(name);
  }
  Value value_of(const JsonMember& member);
  // Of an object, with room for `spare` more. Each value is written back as the text that it has here.
  std::vector<MapEntry> exact_entries(std::size_t spare);
  // Of a scalar. An integer beyond 64 bits stays JSON text.
  Value scalar();
  Value resolved();

 private:
  friend class expr::Value;

  // `bytes` is a kBytes value. If it borrows, so does what is read from the document.
  static Value make(Value&& bytes);
  void scan();
  [[nodiscard]] std::string_view text_of(const JsonMember& member) const {
    return {text_.data() + member.value_offset, member.value_size};
  }
  [[nodiscard]] std::string_view spelling_of(const JsonMember& member) const {
    return {text_.data() + member.name_offset, member.name_size};
  }
  [[nodiscard]] const JsonMember* last_named(std::string_view name) const;
  [[nodiscard]] const JsonMember* search(const FieldName& name) const;
  [[nodiscard]] Value string_of(std::string_view escaped) const;
  [[nodiscard]] Value name_of(const JsonMember& member) const;
  [[nodiscard]] Value part(std::string_view token) const;
  [[nodiscard]] Value read(std::string_view token) const;
  Value other_value_of(const JsonMember& member);

  Value arrived_;
  std::string_view text_;
  bool valid_ = false;
  bool scanned_ = false;
  bool has_escapes_ = false;
  bool has_escaped_names_ = false;
  bool has_layout_ = false;  // It is an object with no name that has an escape or comes twice.
  std::vector<JsonMember> members_;
  std::vector<Value> nested_;  // By member, once one that is an object or array has been read.
  Value resolved_;             // Of a container, once asked for.
};

}  // namespace detail

// As expressions see it: JSON text is checked, and a scalar becomes its plain value.
inline Value unwrapped(const Value& value) {
  if (!value.is(Kind::kJson)) return value;
  detail::JsonDocument& document = detail::JsonDocument::of(value);
  document.validate();
  return document.is_container() ? value : document.scalar();
}

enum class Lookup : std::uint8_t { kFound, kAbsent, kNoFields };

// Looks in a map or JSON object. What it finds is unwrapped.
Lookup find_field(const Value& object, std::string_view name, Value& found);

}  // namespace millrace::expr
