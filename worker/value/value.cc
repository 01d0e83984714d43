#include "worker/value/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>

#include "worker/value/decimal.h"
#include "worker/value/digits.h"
#include "worker/value/json.h"
#include "worker/value/json_document.h"
#include "worker/value/parts.h"

namespace millrace::expr {
namespace {

using detail::Digits;
using detail::JsonDocument;
using detail::Node;
using detail::Parts;

template <typename Element>
Element* payload(Node* node) {
  return reinterpret_cast<Element*>(node + 1);
}

bool holds_text(Kind kind) {
  return kind == Kind::kString || kind == Kind::kBytes || kind == Kind::kType || kind == Kind::kError;
}

// A list, optional or map like `value`, with `change` applied to each part.
template <typename Change>
Value rebuilt(const Value& value, const Change& change) {
  if (value.is(Kind::kOptional)) {
    return value.items().empty() ? Value::empty_optional() : Value::optional(change(value.items()[0]));
  }
  if (value.is(Kind::kList)) {
    ListBuilder list(value.items().size());
    for (const Value& item : value.items()) list.add([&] { return change(item); });
    return std::move(list).finish();
  }
  MapBuilder map(value);
  for (const MapEntry& entry : value.entries()) {
    map.add([&] { return MapEntry{change(entry.key), change(entry.value)}; });
  }
  return std::move(map).finish();
}

}  // namespace

Value Value::copy_of(Kind kind, std::string_view text) {
  if (text.size() <= kInlineCapacity) return Parts::inline_value(kind, text);
  Node* node = Parts::allocate(text.size());
  std::memcpy(payload<char>(node), text.data(), text.size());
  return adopt(kind, node, text.size());
}

Value Digits::long_number(Kind kind, double nearest, std::string_view text) {
  Node* node = Parts::allocate(sizeof(nearest) + text.size() + 1);
  new (payload<double>(node)) double(nearest);
  *std::copy(text.begin(), text.end(), payload<char>(node) + sizeof(nearest)) = '\0';
  return Value::adopt(kind, node, text.size());
}

Value Value::take_list(std::span<Value> items) { return take_items(Kind::kList, items); }
Value Value::list(std::vector<Value> items) { return take_list(items); }
Value Value::map(std::vector<MapEntry> entries) { return take_map(entries); }
Value Value::optional(Value content) { return take_items(Kind::kOptional, {&content, 1}); }
Value Value::empty_optional() { return take_items(Kind::kOptional, {}); }

double Value::to_double() const {
  if (is(Kind::kDouble)) return as_double();
  if (is(Kind::kDecimal)) return decimal_to_double(*this);
  return is(Kind::kInt) ? static_cast<double>(as_int()) : static_cast<double>(as_uint());
}

std::string_view Value::json_text() const { return JsonDocument::of(*this).text(); }
std::string_view Value::json_bytes() const { return JsonDocument::of(*this).arrived(); }
Value Value::resolve_json() const { return JsonDocument::of(*this).resolved(); }

void Value::validate_json() const { JsonDocument::of(*this).validate(); }

Value Value::field(std::string_view name) const {
  Value found;
  if (find_field(*this, name, found) == Lookup::kNoFields) {
    throw ValueError(fmt::format("{} has no fields, so none named '{}'", describe(*this), name));
  }
  return found;
}

Value Value::with_branch(std::uint16_t branch) const {
  if (branch == this->branch() || is_null()) return *this;
  Value noted = *this;
  if (storage() == Storage::kInline && holds_text(kind())) {
    Node* node = Parts::allocate(text().size());
    std::memcpy(payload<char>(node), text().data(), text().size());
    noted = adopt(kind(), node, text().size());
  }
  noted.head_ = (noted.head_ & ~std::uint64_t{0xFFFF'0000}) | (std::uint64_t{branch} << 16U);
  return noted;
}

Value Value::owning_copy() const {
  if (branch() != 0) return with_branch(0).owning_copy().with_branch(branch());
  if (holds_text(kind())) return copy_of(kind(), text());
  if (is(Kind::kJson)) return JsonDocument::of(*this).owning_copy();
  if (is_number()) return Digits::long_number(kind(), *payload<double>(body_.node), Digits::text(*this));
  return rebuilt(*this, [](const Value& part) { return part.owned(); });
}

std::string_view Value::type_name() const {
  switch (kind()) {
    case Kind::kNull:
      return "null_type";
    case Kind::kBool:
      return "bool";
    case Kind::kInt:
      return "int";
    case Kind::kUint:
      return "uint";
    case Kind::kDouble:
      return "double";
    case Kind::kDecimal:
      return "decimal";
    case Kind::kString:
      return "string";
    case Kind::kBytes:
      return "bytes";
    case Kind::kList:
      return "list";
    case Kind::kMap:
      return "map";
    case Kind::kTimestamp:
      return "google.protobuf.Timestamp";
    case Kind::kDuration:
      return "google.protobuf.Duration";
    case Kind::kType:
      return "type";
    case Kind::kOptional:
      return "optional_type";
    case Kind::kJson:
      return resolved().type_name();
    case Kind::kOpaque:
      return "object";
    case Kind::kError:
      break;
  }
  return "error";
}

Value with_fields(const Value& object, std::span<MapEntry> changes) {
  std::vector<MapEntry> entries;
  if (object.is(Kind::kMap)) {
    entries.reserve(object.entries().size() + changes.size());
    entries.assign(object.entries().begin(), object.entries().end());
    for (MapEntry& change : changes) {
      const Value* old = change.value.branch() == 0 ? object.find(change.key) : nullptr;
      if (old != nullptr && old->branch() != 0) change.value = change.value.with_branch(old->branch());
    }
  } else if (object.is(Kind::kJson) && JsonDocument::of(object).is_object()) {
    entries = JsonDocument::of(object).exact_entries(changes.size());
  } else {
    throw ValueError(fmt::format("only an object has fields to set, and the value is {}", describe(object)));
  }
  for (MapEntry& change : changes) entries.push_back(std::move(change));
  return object.branch() == 0 ? Value::take_map(entries) : Value::take_map(entries).with_branch(object.branch());
}

Value ConstantPool::share(const Value& value) {
  if (value.storage() == Value::Storage::kInline) return value;
  const bool is_text = holds_text(value.kind());
  Value kept =
      is_text || value.is_number() ? value.owned() : rebuilt(value, [this](const Value& part) { return share(part); });
  if (kept.storage() == Value::Storage::kInline) return kept;
  kept_.push_back(std::move(kept));
  if (is_text) return Value::view_of(value.kind(), kept_.back().text());
  return {value.kind(), Value::Storage::kBorrowed, kept_.back().size(), kept_.back().body_};
}

}  // namespace millrace::expr
