#include "worker/value/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <new>

#include "worker/value/decimal.h"
#include "worker/value/digits.h"
#include "worker/value/json.h"
#include "worker/value/json_document.h"
#include "worker/value/text.h"

namespace millrace::expr {
namespace {

using detail::Digits;
using detail::JsonDocument;
using detail::Node;

// Larger maps carry a hash table after their entries: each slot is an entry's position plus one, or zero.
constexpr std::size_t kLargestUnindexedMap = 16;

struct OpaqueNode : Node {
  std::unique_ptr<const Opaque> object;
};

std::uint32_t counted(std::size_t bytes) {
  if (bytes > kMaxValueBytes) throw ValueError(fmt::format("a value is over {} bytes", kMaxValueBytes));
  return static_cast<std::uint32_t>(bytes);
}

// A node with room for `payload_bytes` right after it.
Node* allocate(std::size_t payload_bytes) {
  const std::uint32_t bytes = counted(sizeof(Node) + payload_bytes);
  return new (::operator new(bytes)) Node{.bytes = bytes};
}

template <typename Element>
Element* payload(Node* node) {
  return reinterpret_cast<Element*>(node + 1);
}

// Keys that are equal hash alike, whatever their kinds.
std::size_t hash_key(const Value& key) {
  if (key.is(Kind::kString)) return std::hash<std::string_view>{}(key.text());
  return key.is_number() ? std::hash<double>{}(key.to_double()) : 0;
}

bool same_key(const Value& left, const Value& right) {
  return left.is(Kind::kString) && right.is(Kind::kString) ? same_text(left.text(), right.text()) : left == right;
}

std::size_t slot_count(std::size_t entries) { return entries > kLargestUnindexedMap ? std::bit_ceil(2 * entries) : 0; }

// The slot that holds `key`, or the empty one where it belongs.
std::uint32_t& probe(std::span<std::uint32_t> slots, const MapEntry* entries, const Value& key) {
  for (std::size_t at = hash_key(key);; ++at) {
    std::uint32_t& slot = slots[at & (slots.size() - 1)];
    if (slot == 0 || same_key(entries[slot - 1].key, key)) return slot;
  }
}

// Closes up `entries` so that each key appears once, and returns what is left. Fills `slots`, if there are any.
std::span<MapEntry> merge_equal_keys(std::span<MapEntry> entries, std::span<std::uint32_t> slots) {
  std::size_t kept = 0;
  for (MapEntry& entry : entries) {
    std::size_t position = 0;
    if (slots.empty()) {
      while (position < kept && !same_key(entries[position].key, entry.key)) ++position;
    } else {
      std::uint32_t& slot = probe(slots, entries.data(), entry.key);
      if (slot == 0) slot = static_cast<std::uint32_t>(kept + 1);
      position = slot - 1;
    }
    if (position == kept) ++kept;
    if (&entries[position] != &entry) entries[position] = std::move(entry);
  }
  return entries.first(kept);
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
    std::vector<Value> items;
    items.reserve(value.items().size());
    for (const Value& item : value.items()) items.push_back(change(item));
    return Value::take_list(items);
  }
  std::vector<MapEntry> entries;
  entries.reserve(value.entries().size());
  for (const MapEntry& entry : value.entries()) entries.push_back({change(entry.key), change(entry.value)});
  return Value::take_map(entries);
}

}  // namespace

static_assert(sizeof(Value) == 16 && sizeof(Node) % alignof(Value) == 0);

Value Value::copy_of(Kind kind, std::string_view text) {
  if (text.size() <= kInlineCapacity) {
    Value value(kind, 0);
    value.head_ |= text.size() << 16U;
    std::copy(text.begin(), text.end(), reinterpret_cast<char*>(&value) + kInlineOffset);
    return value;
  }
  Node* node = allocate(text.size());
  std::memcpy(payload<char>(node), text.data(), text.size());
  return adopt(kind, node, text.size());
}

Value Digits::long_number(Kind kind, double nearest, std::string_view text) {
  Node* node = allocate(sizeof(nearest) + text.size() + 1);
  new (payload<double>(node)) double(nearest);
  *std::copy(text.begin(), text.end(), payload<char>(node) + sizeof(nearest)) = '\0';
  return Value::adopt(kind, node, text.size());
}

void Value::count_stored_part(const Value& part) {
  Node& node = *body_.node;
  node.borrows = node.borrows || part.borrows();
  node.bytes = counted(node.bytes + part.memory_bytes());
  if (holds_text(part.kind()) || part.is_number()) return;
  node.depth = std::max<std::uint16_t>(node.depth, part.body_.node->depth + 1);
  if (node.depth >= kMaxValueDepth) throw ValueError(fmt::format("a value nests over {} deep", kMaxValueDepth));
}

Value Value::take_items(Kind kind, std::span<Value> items) {
  Node* node = allocate(items.size_bytes());
  node->parts = static_cast<std::uint32_t>(items.size());
  std::uninitialized_move(items.begin(), items.end(), payload<Value>(node));
  Value list = adopt(kind, node, items.size());
  for (const Value& item : list.items()) list.count_part(item);
  return list;
}

Value Value::adopt_entries(Node* node, std::size_t size) {
  node->parts = static_cast<std::uint32_t>(size);
  Value map = adopt(Kind::kMap, node, size);
  for (const MapEntry& entry : map.entries()) {
    map.count_part(entry.key);
    map.count_part(entry.value);
  }
  return map;
}

Value Value::take_map(std::span<MapEntry> entries) {
  std::vector<std::uint32_t> slots(slot_count(entries.size()));
  const std::span<MapEntry> unique = merge_equal_keys(entries, slots);
  if (slot_count(unique.size()) != slots.size()) return take_map(unique);
  Node* node = allocate(unique.size_bytes() + std::span(slots).size_bytes());
  MapEntry* end = std::uninitialized_move(unique.begin(), unique.end(), payload<MapEntry>(node));
  std::copy(slots.begin(), slots.end(), reinterpret_cast<std::uint32_t*>(end));
  return adopt_entries(node, unique.size());
}

Value Value::take_map_like(const Value& keys, std::span<Value> values) {
  const std::span<const MapEntry> named = keys.entries();
  const std::span slots(reinterpret_cast<const std::uint32_t*>(named.data() + named.size()), slot_count(named.size()));
  Node* node = allocate(named.size_bytes() + slots.size_bytes());
  auto* const entries = payload<MapEntry>(node);
  for (std::size_t i = 0; i < named.size(); ++i) new (entries + i) MapEntry{named[i].key, std::move(values[i])};
  std::copy(slots.begin(), slots.end(), reinterpret_cast<std::uint32_t*>(entries + named.size()));
  return adopt_entries(node, named.size());
}

Value Value::take_list(std::span<Value> items) { return take_items(Kind::kList, items); }
Value Value::list(std::vector<Value> items) { return take_list(items); }
Value Value::map(std::vector<MapEntry> entries) { return take_map(entries); }
Value Value::optional(Value content) { return take_items(Kind::kOptional, {&content, 1}); }
Value Value::empty_optional() { return take_items(Kind::kOptional, {}); }
Value Value::json(std::string_view text) { return JsonDocument::make(bytes(text)); }
Value Value::borrowed_json(std::string_view text) { return JsonDocument::make(borrowed_bytes(text)); }

Value Value::opaque(std::unique_ptr<const Opaque> object) {
  const std::size_t bytes = sizeof(OpaqueNode) + object->memory_bytes();
  return adopt(Kind::kOpaque, new OpaqueNode{{.bytes = counted(bytes)}, std::move(object)}, 0);
}

void Value::destroy(Kind kind, Node* node) noexcept {
  if (kind == Kind::kJson) {
    JsonDocument::release(static_cast<JsonDocument*>(node));
  } else if (kind == Kind::kOpaque) {
    delete static_cast<OpaqueNode*>(node);
  } else {
    if (kind == Kind::kMap) std::destroy_n(payload<MapEntry>(node), node->parts);
    if (kind == Kind::kList || kind == Kind::kOptional) std::destroy_n(payload<Value>(node), node->parts);
    ::operator delete(node);
  }
}

double Value::to_double() const {
  if (is(Kind::kDouble)) return as_double();
  if (is(Kind::kDecimal)) return decimal_to_double(*this);
  return is(Kind::kInt) ? static_cast<double>(as_int()) : static_cast<double>(as_uint());
}

const Value* Value::find(const Value& key) const {
  if (size() <= kLargestUnindexedMap) {
    for (const MapEntry& entry : entries()) {
      if (same_key(entry.key, key)) return &entry.value;
    }
    return nullptr;
  }
  auto* first = payload<MapEntry>(body_.node);
  const std::uint32_t slot = probe({reinterpret_cast<std::uint32_t*>(first + size()), slot_count(size())}, first, key);
  return slot == 0 ? nullptr : &first[slot - 1].value;
}

const Opaque& Value::as_opaque() const { return *static_cast<const OpaqueNode*>(body_.node)->object; }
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
    Node* node = allocate(text().size());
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

std::size_t Value::stored_bytes() const {
  if (holds_text(kind())) return size() <= kInlineCapacity && branch() == 0 ? 0 : sizeof(Node) + size();
  return body_.node->bytes;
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
