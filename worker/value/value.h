#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace millrace::expr {

// The fault of one record: it cannot be decoded, evaluated or encoded. It is what `onError` takes.
class ValueError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// How deep lists, maps and JSON text may nest.
inline constexpr int kMaxValueDepth = 256;
// How large a list or map may be, as Value::memory_bytes counts.
inline constexpr std::size_t kMaxValueBytes = std::size_t{256} << 20U;

enum class Kind : std::uint8_t {
  kNull,
  kBool,
  kInt,
  kUint,
  kDouble,   // One that was read from JSON remembers its digits. See number.h.
  kDecimal,  // See decimal.h.
  kString,
  kBytes,
  kList,
  kMap,
  kTimestamp,
  kDuration,
  kType,
  kOptional,
  kJson,    // JSON text, parsed when first looked into. See Value::resolved.
  kOpaque,  // A user's C++ object.
  kError,   // Only from Expression::try_evaluate.
};

struct Timestamp {
  std::int64_t seconds = 0;  // Since the Unix epoch.
  std::int32_t nanos = 0;    // 0 to 999,999,999.
};

class Value;
struct MapEntry;

// Holds a user's C++ object, which must not change afterwards.
class Opaque {
 public:
  virtual ~Opaque() = default;
  // The object as its codec writes it (bytes or JSON text, say), not borrowed. The built-in formats write this in the
  // object's place, and so it is also what they read back.
  [[nodiscard]] virtual Value to_value() const = 0;
  [[nodiscard]] virtual std::size_t memory_bytes() const = 0;
};

namespace detail {
struct Node {
  std::uint32_t references = 1;
  std::uint16_t depth = 0;
  bool borrows = false;
  std::uint8_t size_class = 0;  // For reusing its memory. See parts.h.
  std::uint32_t parts = 0;      // Items or entries.
  std::uint32_t bytes = 0;
};
class Digits;
class JsonDocument;
class Parts;
}  // namespace detail

// The dynamic value that flows through all processors: 16 bytes, immutable, cheap to copy.
//
// A value and its copies belong to one thread, since reference counts are not atomic.
//
// A value may borrow: from a Kafka message, from a store's bytes, or from the constants of an Expression. So may
// whatever is computed from it. Call `owned` on anything that is kept for longer than those.
class Value {
 public:
  Value() = default;  // Null, which is also the tombstone.
  Value(const Value& other) noexcept : head_(other.head_), body_(other.body_) {
    if (is_counted()) ++body_.node->references;
  }
  Value(Value&& other) noexcept : head_(std::exchange(other.head_, 0)), body_(other.body_) {}
  Value& operator=(const Value& other) noexcept {
    Value copy(other);
    swap(copy);
    return *this;
  }
  Value& operator=(Value&& other) noexcept {
    Value taken(std::move(other));
    swap(taken);
    return *this;
  }
  ~Value() {
    if (is_counted() && --body_.node->references == 0) destroy(kind(), body_.node);
  }

  static Value boolean(bool truth) { return {Kind::kBool, truth ? 1U : 0U}; }
  static Value integer(std::int64_t number) { return {Kind::kInt, static_cast<std::uint64_t>(number)}; }
  static Value unsigned_integer(std::uint64_t number) { return {Kind::kUint, number}; }
  static Value real(double number) { return {Kind::kDouble, __builtin_bit_cast(std::uint64_t, number)}; }
  static Value timestamp(Timestamp time) {
    return {Kind::kTimestamp, static_cast<std::uint64_t>(time.seconds), static_cast<std::uint32_t>(time.nanos)};
  }
  static Value duration(std::int64_t nanos) { return {Kind::kDuration, static_cast<std::uint64_t>(nanos)}; }

  // These copy. Strings must be UTF-8.
  static Value string(std::string_view text) { return copy_of(Kind::kString, text); }
  static Value bytes(std::string_view bytes) { return copy_of(Kind::kBytes, bytes); }
  static Value type(std::string_view name) { return copy_of(Kind::kType, name); }
  static Value error(std::string_view message) { return copy_of(Kind::kError, message); }
  static Value json(std::string_view text);

  // These borrow.
  static Value borrowed_string(std::string_view text) { return view_of(Kind::kString, text); }
  static Value borrowed_bytes(std::string_view bytes) { return view_of(Kind::kBytes, bytes); }
  static Value borrowed_json(std::string_view text);

  // Maps keep their order. Of two equal keys the later gives the value. Breaking a limit above throws ValueError.
  static Value list(std::vector<Value> items);
  static Value map(std::vector<MapEntry> entries);
  // The same with one allocation: they move out of the span.
  static Value take_list(std::span<Value> items);
  static Value take_map(std::span<MapEntry> entries);
  // With the keys of the map `keys`, which need no check, and a value for each of them in turn.
  static Value take_map_like(const Value& keys, std::span<Value> values);

  static Value optional(Value content);
  static Value empty_optional();
  static Value opaque(std::unique_ptr<const Opaque> object);

  [[nodiscard]] Kind kind() const { return static_cast<Kind>(head_); }
  [[nodiscard]] bool is(Kind wanted) const { return kind() == wanted; }
  [[nodiscard]] bool is_null() const { return is(Kind::kNull); }
  [[nodiscard]] bool is_number() const { return kind() >= Kind::kInt && kind() <= Kind::kDecimal; }

  // Each needs the right kind. Views are valid while this very object lives and is not assigned to or moved.
  [[nodiscard]] bool as_bool() const { return body_.bits != 0; }
  [[nodiscard]] std::int64_t as_int() const { return static_cast<std::int64_t>(body_.bits); }
  [[nodiscard]] std::uint64_t as_uint() const { return body_.bits; }
  [[nodiscard]] double as_double() const {
    if (is_inline()) return __builtin_bit_cast(double, body_.bits);
    return *reinterpret_cast<const double*>(body_.node + 1);
  }
  [[nodiscard]] double to_double() const;  // Of any number.
  [[nodiscard]] Timestamp as_timestamp() const { return {as_int(), static_cast<std::int32_t>(size())}; }
  [[nodiscard]] std::int64_t as_duration() const { return as_int(); }  // Nanoseconds.
  [[nodiscard]] std::string_view text() const {                        // Of a string, bytes, type or error.
    if (is_inline()) return {inline_text(), inline_size()};
    return {is_counted() ? reinterpret_cast<const char*>(body_.node + 1) : body_.text, size()};
  }
  [[nodiscard]] std::span<const Value> items() const {  // Of a list; of an optional, none or one.
    return {reinterpret_cast<const Value*>(body_.node + 1), size()};
  }
  [[nodiscard]] std::span<const MapEntry> entries() const;
  [[nodiscard]] const Value* find(const Value& key) const;  // In a map; null when absent.
  [[nodiscard]] const Opaque& as_opaque() const;
  [[nodiscard]] std::string_view json_text() const;   // Without a byte order mark or Schema Registry header.
  [[nodiscard]] std::string_view json_bytes() const;  // As it arrived.

  // Never kJson: JSON text becomes a scalar, list or map, whose own elements may again be kJson. Any other value
  // stays as it is. The text is parsed once for all copies. Throws ValueError if it is damaged anywhere.
  [[nodiscard]] Value resolved() const { return is(Kind::kJson) ? resolve_json() : *this; }
  // Throws ValueError if this is damaged JSON text. Later reads do not parse again.
  void validate() const {
    if (is(Kind::kJson)) validate_json();
  }
  // A field of a map or JSON object, as an expression reads it: null when absent. Throws ValueError on other kinds.
  [[nodiscard]] Value field(std::string_view name) const;

  // A format's note of the type that this was read as, so that it is written to the same branch of a union; 0 for none.
  // It is no part of the value: copies, `owned` and `with_fields` keep it, and nothing but a format looks at it.
  [[nodiscard]] std::uint16_t branch() const {
    const auto bits = static_cast<std::uint16_t>(head_ >> 16U);
    return (bits & kBranchBit) != 0 ? bits : 0;
  }
  // A note must have kBranchBit set. Null takes none.
  [[nodiscard]] Value with_branch(std::uint16_t branch) const;
  static constexpr std::uint16_t kBranchBit = 0x80;

  // An equal value that borrows nothing. It costs nothing where that is so already.
  [[nodiscard]] Value owned() const { return borrows() ? owning_copy() : *this; }
  [[nodiscard]] bool borrows() const { return is_counted() ? body_.node->borrows : !is_inline(); }
  // An estimate, in constant time, of the heap memory that `owned` holds. A part counts as often as it appears.
  [[nodiscard]] std::size_t memory_bytes() const { return is_inline() ? 0 : stored_bytes(); }
  // CEL's name for the type, for messages.
  [[nodiscard]] std::string_view type_name() const;

 private:
  friend class ConstantPool;
  friend class detail::Digits;
  friend class detail::JsonDocument;
  friend class detail::Parts;

  enum class Storage : std::uint8_t { kInline = 0, kBorrowed = 1, kCounted = 2 };
  union Body {
    std::uint64_t bits = 0;
    const char* text;
    detail::Node* node;
  };
  // From its lowest byte up, `head_` holds the kind, the storage, the size of short text, a spare byte and a size.
  // Short text takes the place of everything after its size. A branch takes that of the size of short text, which is
  // always below kBranchBit, and of the spare byte.
  static_assert(std::endian::native == std::endian::little);
  static constexpr std::size_t kInlineOffset = 3;
  static constexpr std::size_t kInlineCapacity = sizeof(std::uint64_t) + sizeof(Body) - kInlineOffset;

  Value(Kind kind, Storage storage, std::size_t size, Body body)
      : head_(static_cast<std::uint64_t>(kind) | (static_cast<std::uint64_t>(storage) << 8U) | (size << 32U)),
        body_(body) {}
  Value(Kind kind, std::uint64_t bits, std::uint32_t size = 0) : Value(kind, Storage::kInline, size, {.bits = bits}) {}
  static Value view_of(Kind kind, std::string_view text) {
    return {kind, Storage::kBorrowed, text.size(), {.text = text.data()}};
  }
  static Value adopt(Kind kind, detail::Node* node, std::size_t size) {
    return {kind, Storage::kCounted, size, {.node = node}};
  }
  void swap(Value& other) noexcept {
    std::swap(head_, other.head_);
    std::swap(body_, other.body_);
  }
  [[nodiscard]] Storage storage() const { return static_cast<Storage>(head_ >> 8U); }
  [[nodiscard]] bool is_counted() const { return (head_ & (static_cast<std::uint64_t>(Storage::kCounted) << 8U)) != 0; }
  [[nodiscard]] bool is_inline() const { return (head_ & 0xFF00U) == 0; }
  [[nodiscard]] std::uint8_t inline_size() const { return static_cast<std::uint8_t>(head_ >> 16U); }
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(head_ >> 32U); }
  static Value copy_of(Kind kind, std::string_view text);
  static Value adopt_entries(detail::Node* node, std::size_t size);
  static Value take_items(Kind kind, std::span<Value> items);
  void count_part(const Value& part) {
    if (!part.is_inline()) count_stored_part(part);
  }
  void count_stored_part(const Value& part);
  static void destroy(Kind kind, detail::Node* node) noexcept;
  [[nodiscard]] const char* inline_text() const { return reinterpret_cast<const char*>(this) + kInlineOffset; }
  [[nodiscard]] Value resolve_json() const;
  void validate_json() const;
  [[nodiscard]] std::size_t stored_bytes() const;
  [[nodiscard]] Value owning_copy() const;

  // Each is written and read whole: a processor stalls on a load that spans several recent stores.
  std::uint64_t head_ = 0;
  Body body_;
};

struct MapEntry {
  Value key;
  Value value;
};

inline std::span<const MapEntry> Value::entries() const {
  return {reinterpret_cast<const MapEntry*>(body_.node + 1), size()};
}

// CEL's equality: 1 == 1.0, maps in any order, JSON text by its content, opaque objects by `to_value`.
bool operator==(const Value& left, const Value& right);

// CEL's order: negative, zero or positive. Numbers of all kinds compare with each other, and NaN sorts last.
// Throws ValueError where there is no order.
int compare(const Value& left, const Value& right);

// The `set` step: `object` with those fields changed or added at the end. The others keep their order and exact text.
// Moves out of `changes`. Throws ValueError unless `object` is a map or JSON object.
Value with_fields(const Value& object, std::span<MapEntry> changes);

// Makes values that threads may share: they borrow from the pool, so copying them counts no references.
class ConstantPool {
 public:
  // `value` must hold no JSON text and no opaque object.
  Value share(const Value& value);

 private:
  std::vector<Value> kept_;
};

}  // namespace millrace::expr
