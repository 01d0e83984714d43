#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "worker/frontend/dsl/access.h"
#include "worker/value/json.h"

namespace millrace::detail {
namespace {

using expr::Kind;
using expr::Value;

static_assert(sizeof(Datum) == sizeof(Value) && alignof(Datum) >= alignof(Value));

Value text_value(Format format, std::string_view bytes) { return format_of(format)->decode(bytes).owned(); }

class OpaqueObject final : public expr::Opaque {
 public:
  explicit OpaqueObject(std::unique_ptr<const Object> object) : object_(std::move(object)) {}
  [[nodiscard]] const Object& object() const { return *object_; }

  // Kept, so that the bytes that a store has measured are those that its changelog gets, and cost one encoding.
  [[nodiscard]] Value to_value() const override {
    if (!encoded_) encoded_ = blaming_the_record([this] { return object_->encode(); });
    return object_->format() == Format::kJson ? Value::json(*encoded_) : text_value(object_->format(), *encoded_);
  }

  // Only the type's serde knows its size, and most objects are never stored, so until then it goes by samples.
  [[nodiscard]] std::size_t memory_bytes() const override {
    constexpr std::size_t kOverhead = 64;
    constexpr std::size_t kSampleEvery = 32;
    if (encoded_) return kOverhead + encoded_->size() + encoded_->capacity();
    Object::Weight& weight = object_->weight();
    if (weight.objects++ % kSampleEvery == 0) {
      try {
        weight.bytes = std::max(object_->encode().size(), weight.bytes / 2);
      } catch (...) {
        // The fault shows again if this object is ever written.
      }
    }
    return kOverhead + weight.bytes;
  }

 private:
  std::unique_ptr<const Object> object_;
  mutable std::optional<std::string> encoded_;
};

[[noreturn]] void throw_mismatch(const Value& value, std::string_view wanted) {
  if (value.is_null()) {
    throw expr::ValueError(fmt::format("got null in place of {}; make the type a std::optional to take nulls", wanted));
  }
  throw expr::ValueError(fmt::format("got {} in place of {}", expr::describe(value), wanted));
}

}  // namespace

const serde::FormatPtr& format_of(Format format) {
  switch (format) {
    case Format::kString:
      return serde::string_format();
    case Format::kJson:
      return serde::json_format();
    case Format::kLong:
      return serde::long_format();
    case Format::kInt:
      return serde::int_format();
    case Format::kDouble:
      return serde::double_format();
    case Format::kBytes:
      break;
  }
  return serde::bytes_format();
}

Datum::Datum() noexcept { new (storage_.data()) Value(); }
Datum::Datum(const Datum& other) noexcept { new (storage_.data()) Value(Access::value(other)); }
Datum::~Datum() { Access::value(*this).~Value(); }

Datum& Datum::operator=(const Datum& other) noexcept {
  Access::value(*this) = Access::value(other);
  return *this;
}

Datum Datum::integer(std::int64_t number) { return Access::datum(Value::integer(number)); }
Datum Datum::real(double number) { return Access::datum(Value::real(number)); }
Datum Datum::text(Format format, std::string_view bytes) { return Access::datum(text_value(format, bytes)); }

Datum Datum::object(std::unique_ptr<const Object> object) {
  return Access::datum(Value::opaque(std::make_unique<OpaqueObject>(std::move(object))));
}

Datum Datum::list(const std::vector<Datum>& items) {
  std::vector<Value> values;
  values.reserve(items.size());
  for (const Datum& item : items) values.push_back(Access::value(item));
  return Access::datum(Value::list(std::move(values)));
}

bool Datum::is_null() const { return Access::value(*this).is_null(); }

std::int64_t Datum::as_long() const {
  const Value value = Access::value(*this).resolved();
  if (!value.is(Kind::kInt)) throw_mismatch(value, "an integer");
  return value.as_int();
}

std::int32_t Datum::as_int() const {
  const std::int64_t number = as_long();
  if (!std::in_range<std::int32_t>(number)) throw_mismatch(Value::integer(number), "a 32-bit integer");
  return static_cast<std::int32_t>(number);
}

double Datum::as_double() const {
  const Value value = Access::value(*this).resolved();
  if (!value.is_number()) throw_mismatch(value, "a number");
  return value.to_double();
}

std::string Datum::as_text(Format format) const {
  const Value& value = Access::value(*this);
  if (value.is_null()) throw_mismatch(value, "a key or value");
  if (value.is(Kind::kJson) && format == Format::kJson) {
    value.validate();
    return std::string(value.json_text());
  }
  std::string text;
  format_of(format)->encode(value, text);
  return text;
}

const Object* Datum::as_object() const {
  const Value& value = Access::value(*this);
  return value.is(Kind::kOpaque) ? &static_cast<const OpaqueObject&>(value.as_opaque()).object() : nullptr;
}

Datum RecordView::key() const { return Access::datum(Access::record(*this).key); }
Datum RecordView::value() const { return Access::datum(Access::record(*this).value); }
Timestamp RecordView::timestamp() const { return Access::record(*this).timestamp; }
std::vector<Header> RecordView::headers() const { return headers_of(Access::record(*this).header_list()); }

std::optional<Window> RecordView::window() const {
  const std::optional<topology::Window>& window = Access::record(*this).window;
  return window ? std::optional(Window{window->start, window->end}) : std::nullopt;
}

void throw_no_window() { throw expr::ValueError("got a record without a window in place of a Windowed key"); }

std::vector<Header> headers_of(std::span<const HeaderView> views) {
  std::vector<Header> headers;
  headers.reserve(views.size());
  for (const HeaderView& view : views)
    headers.push_back({std::string(view.name), std::optional<std::string>(view.value)});
  return headers;
}

std::vector<HeaderView> views_of(const std::vector<Header>& headers) {
  std::vector<HeaderView> views;
  views.reserve(headers.size());
  for (const Header& header : headers) views.push_back({header.name, header.value});
  return views;
}

}  // namespace millrace::detail
