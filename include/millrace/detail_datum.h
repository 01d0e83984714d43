#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "millrace/types.h"

// Between users' types and the engine's values. Nothing in millrace::detail is for users, and it may change.
namespace millrace::detail {

struct Access;

class Object {
 public:
  virtual ~Object() = default;
  [[nodiscard]] virtual Format format() const = 0;
  [[nodiscard]] virtual std::string encode() const = 0;

  // What objects of one type weigh on one thread, from a sample of them.
  struct Weight {
    std::size_t bytes = 0;
    std::size_t objects = 0;
  };
  [[nodiscard]] virtual Weight& weight() const = 0;
};

// One of the engine's values. The accessors throw if it is null or of another type.
class Datum {
 public:
  Datum() noexcept;  // Null.
  Datum(const Datum& other) noexcept;
  Datum& operator=(const Datum& other) noexcept;
  ~Datum();

  static Datum integer(std::int64_t number);
  static Datum real(double number);
  static Datum text(Format format, std::string_view bytes);
  static Datum object(std::unique_ptr<const Object> object);
  static Datum list(const std::vector<Datum>& items);

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] std::int64_t as_long() const;
  [[nodiscard]] std::int32_t as_int() const;
  [[nodiscard]] double as_double() const;
  [[nodiscard]] std::string as_text(Format format) const;
  [[nodiscard]] const Object* as_object() const;  // Null if it is none.

 private:
  friend struct Access;
  alignas(std::int64_t) std::array<std::byte, 16> storage_;
};

// One of the engine's records, during a call.
class RecordView {
 public:
  [[nodiscard]] Datum key() const;
  [[nodiscard]] Datum value() const;
  [[nodiscard]] Timestamp timestamp() const;
  [[nodiscard]] std::optional<Window> window() const;
  [[nodiscard]] std::vector<Header> headers() const;

 private:
  friend struct Access;
  explicit RecordView(const void* record) : record_(record) {}
  const void* record_;
};

struct AnyRecord {
  Datum key;
  Datum value;
  Timestamp timestamp = 0;
  std::optional<Window> window;
  std::vector<Header> headers;
};

template <typename T>
class Boxed final : public Object {
 public:
  explicit Boxed(T held) : content(std::move(held)) {}
  [[nodiscard]] Format format() const override { return Serde<T>::kFormat; }
  [[nodiscard]] std::string encode() const override { return Serde<T>::encode(content); }
  [[nodiscard]] Weight& weight() const override {
    thread_local Weight of_type;
    return of_type;
  }
  const T content;
};

// A user's object stays as it is from step to step, and is encoded only for a topic.
template <typename T>
struct Convert {
  static constexpr Format kFormat = Serde<T>::kFormat;
  static constexpr bool kBoxed = true;
  static_assert(kFormat == Format::kString || kFormat == Format::kJson || kFormat == Format::kBytes);
  static Datum to(T content) { return Datum::object(std::make_unique<Boxed<T>>(std::move(content))); }
  static T from(const Datum& datum) {
    const auto* boxed = dynamic_cast<const Boxed<T>*>(datum.as_object());
    return boxed != nullptr ? boxed->content : Serde<T>::decode(datum.as_text(kFormat));
  }
};

template <Format kWritten>
struct BuiltIn {
  static constexpr Format kFormat = kWritten;
  static constexpr bool kBoxed = false;
};

template <>
struct Convert<std::string> : BuiltIn<Format::kString> {
  static Datum to(const std::string& text) { return Datum::text(kFormat, text); }
  static std::string from(const Datum& datum) { return datum.as_text(kFormat); }
};

template <>
struct Convert<Bytes> : BuiltIn<Format::kBytes> {
  static Datum to(const Bytes& bytes) { return Datum::text(kFormat, bytes.data); }
  static Bytes from(const Datum& datum) { return {datum.as_text(kFormat)}; }
};

template <>
struct Convert<Json> : BuiltIn<Format::kJson> {
  static Datum to(const Json& json) { return Datum::text(kFormat, json.text); }
  static Json from(const Datum& datum) { return {datum.as_text(kFormat)}; }
};

template <>
struct Convert<std::int64_t> : BuiltIn<Format::kLong> {
  static Datum to(std::int64_t number) { return Datum::integer(number); }
  static std::int64_t from(const Datum& datum) { return datum.as_long(); }
};

template <>
struct Convert<std::int32_t> : BuiltIn<Format::kInt> {
  static Datum to(std::int32_t number) { return Datum::integer(number); }
  static std::int32_t from(const Datum& datum) { return datum.as_int(); }
};

template <>
struct Convert<double> : BuiltIn<Format::kDouble> {
  static Datum to(double number) { return Datum::real(number); }
  static double from(const Datum& datum) { return datum.as_double(); }
};

template <typename T>
struct Convert<std::optional<T>> : BuiltIn<Convert<T>::kFormat> {
  static Datum to(std::optional<T> content) { return content ? Convert<T>::to(std::move(*content)) : Datum(); }
  static std::optional<T> from(const Datum& datum) {
    return datum.is_null() ? std::nullopt : std::optional<T>(Convert<T>::from(datum));
  }
};

template <typename T>
Datum to_datum(T&& content) {
  return Convert<std::decay_t<T>>::to(std::forward<T>(content));
}

// Calls `use(const T&)`, without copying a user's object.
template <typename T, typename Use>
auto with(const Datum& datum, const Use& use) {
  if constexpr (Convert<T>::kBoxed) {
    if (const auto* boxed = dynamic_cast<const Boxed<T>*>(datum.as_object())) return use(boxed->content);
  }
  const T content = Convert<T>::from(datum);
  return use(content);
}

[[noreturn]] void throw_no_window();

// The engine keeps a window beside its key.
template <typename K>
struct Key {
  static constexpr Format kFormat = Convert<K>::kFormat;
  template <typename Other>
  using Like = Other;
  static K from(const Datum& key, const std::optional<Window>& /*window*/) { return Convert<K>::from(key); }
  static void put(K key, AnyRecord& record) { record.key = to_datum(std::move(key)); }
};

template <typename K>
struct Key<Windowed<K>> {
  static constexpr Format kFormat = Convert<K>::kFormat;
  template <typename Other>
  using Like = Windowed<Other>;
  static Windowed<K> from(const Datum& key, const std::optional<Window>& window) {
    if (!window) throw_no_window();
    return {Convert<K>::from(key), *window};
  }
  static void put(Windowed<K> key, AnyRecord& record) {
    record.key = to_datum(std::move(key.key));
    record.window = key.window;
  }
};

template <typename K, typename V>
AnyRecord erased(Record<K, V> record) {
  AnyRecord any{{}, to_datum(std::move(record.value)), record.timestamp, {}, std::move(record.headers)};
  if (record.key) Key<K>::put(std::move(*record.key), any);
  return any;
}

template <typename K, typename V>
Record<K, V> typed(AnyRecord any) {
  Record<K, V> record{{}, Convert<std::optional<V>>::from(any.value), any.timestamp, std::move(any.headers)};
  if (!any.key.is_null()) record.key = Key<K>::from(any.key, any.window);
  return record;
}

template <typename K, typename V>
Record<K, V> typed(const RecordView& view) {
  return typed<K, V>(AnyRecord{view.key(), view.value(), view.timestamp(), view.window(), view.headers()});
}

// A user's function may take the key first, or leave it out; then the key is not decoded, and may be null.
template <typename K, typename F, typename... Arguments>
auto call(const F& function, const RecordView& record, Arguments&&... arguments) {
  if constexpr (std::is_invocable_v<const F&, Arguments...>) {
    return function(std::forward<Arguments>(arguments)...);
  } else {
    return function(Key<K>::from(record.key(), record.window()), std::forward<Arguments>(arguments)...);
  }
}

template <typename K, typename V, typename F>
auto call_on_value(const F& function, const RecordView& record) {
  return with<V>(record.value(), [&](const V& value) { return call<K>(function, record, value); });
}

template <typename K, typename F, typename... Arguments>
using ResultOf =
    decltype(call<K>(std::declval<const F&>(), std::declval<const RecordView&>(), std::declval<const Arguments&>()...));

}  // namespace millrace::detail
