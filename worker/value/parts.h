#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <string_view>
#include <utility>

#include "worker/value/value.h"
#include "worker/value/words.h"

// Lists and maps whose parts are made in their places, and what else the hot paths need of a value's layout.
namespace millrace::expr {
namespace detail {

class Parts {
 public:
  // A node with room for `payload_bytes` right after it. Each thread keeps a few small ones that it has freed, so a
  // record that builds a map costs no call of the allocator.
  static Node* allocate(std::size_t payload_bytes);

  // Each has room for its parts, and none of them yet.
  static Value blank_list(Kind kind, std::size_t size);
  static Value blank_map(std::size_t size);
  static Value blank_map_like(const Value& keys);

  template <typename Part, typename Make>
  [[gnu::always_inline]] static const Part& add(Value& whole, const Make& make) {
    Node* const node = whole.body_.node;
    const std::uint32_t index = node->parts;
    const Part* const part = new (reinterpret_cast<Part*>(node + 1) + index) Part(make());
    node->parts = index + 1;
    return *part;
  }

  // Once all parts are there. They throw ValueError if it breaks a limit.
  static void count_items(Value& list);
  static void count_entries(Value& map);
  // Of a `blank_map`.
  static void check_keys(Value& map);

  static constexpr std::size_t kInlineCapacity = Value::kInlineCapacity;
  static bool is_inline(const Value& value) { return value.is_inline(); }
  static bool same_bits(const Value& left, const Value& right) {
    return left.head_ == right.head_ && left.body_.bits == right.body_.bits;
  }
  // Of a value that `is_inline`, and holds text.
  static std::size_t inline_size(const Value& value) { return value.inline_size(); }
  static ShortText inline_text(const Value& value) {
    return {(value.head_ >> kInlineShift) | (value.body_.bits << (64 - kInlineShift)),
            value.body_.bits >> kInlineShift};
  }
  // `text` must have at most kInlineCapacity bytes.
  static Value inline_value(Kind kind, std::string_view text) {
    const ShortText words = ShortText::of(text);
    Value value(kind, (words.low >> (64 - kInlineShift)) | (words.high << kInlineShift));
    value.head_ |= (text.size() << 16U) | (words.low << kInlineShift);
    return value;
  }

 private:
  static constexpr std::size_t kInlineShift = 8 * Value::kInlineOffset;
};

}  // namespace detail

// Each takes just as many parts as it was made for. `make` returns one part, and may throw.

class ListBuilder {
 public:
  explicit ListBuilder(std::size_t size) : list_(detail::Parts::blank_list(Kind::kList, size)) {}

  template <typename Make>
  [[gnu::always_inline]] const Value& add(const Make& make) {
    return detail::Parts::add<Value>(list_, make);
  }
  // Throws as Value::list does.
  Value finish() && {
    detail::Parts::count_items(list_);
    return std::move(list_);
  }

 private:
  Value list_;
};

class MapBuilder {
 public:
  explicit MapBuilder(std::size_t size) : map_(detail::Parts::blank_map(size)), checks_keys_(true) {}
  // For the keys of the map `keys`, in their order. It only reads that map, so threads may share it.
  explicit MapBuilder(const Value& keys) : map_(detail::Parts::blank_map_like(keys)), checks_keys_(false) {}

  template <typename Make>
  [[gnu::always_inline]] const MapEntry& add(const Make& make) {
    return detail::Parts::add<MapEntry>(map_, make);
  }
  // Merges equal keys and throws as Value::map does.
  Value finish() && {
    if (checks_keys_) {
      detail::Parts::check_keys(map_);
    } else {
      detail::Parts::count_entries(map_);
    }
    return std::move(map_);
  }

 private:
  Value map_;
  bool checks_keys_;
};

}  // namespace millrace::expr
