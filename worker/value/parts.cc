// The memory of values, and how lists and maps lie in it.
#include "worker/value/parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "worker/value/json_document.h"

namespace millrace::expr {
namespace {

using detail::Node;
using detail::Parts;

// Larger maps carry a hash table after their entries: each slot is an entry's position plus one, or zero.
constexpr std::size_t kLargestUnindexedMap = 16;

// A node's size class is its size in these units, or 0 for one that is never kept.
constexpr std::size_t kSizeUnit = 16;
constexpr std::size_t kLargestSizeClass = 40;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kSparesOfEachSize = 0;  // Reuse would hide a use after free.
#else
constexpr std::size_t kSparesOfEachSize = 7;
#endif

// Plain data, so that it stays usable while a thread's other objects are destroyed.
struct Spares {
  struct Link {
    Link* next;
  };
  Link* first;
  std::size_t room;  // 0 unless the thread has a SparesOwner.
};
thread_local constinit std::array<Spares, kLargestSizeClass + 1> spare_nodes{};

struct SparesOwner {
  SparesOwner() {
    for (Spares& spares : std::span(spare_nodes).subspan(1)) spares.room = kSparesOfEachSize;
  }
  SparesOwner(const SparesOwner&) = delete;
  SparesOwner& operator=(const SparesOwner&) = delete;
  ~SparesOwner() {
    for (Spares& spares : spare_nodes) {
      spares.room = 0;
      while (spares.first != nullptr) ::operator delete(std::exchange(spares.first, spares.first->next));
    }
  }
};

struct OpaqueNode : Node {
  std::unique_ptr<const Opaque> object;
};

[[noreturn, gnu::cold, gnu::noinline]] void refuse_size() {
  throw ValueError(fmt::format("a value is over {} bytes", kMaxValueBytes));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_depth() {
  throw ValueError(fmt::format("a value nests over {} deep", kMaxValueDepth));
}

std::uint32_t counted(std::size_t bytes) {
  if (bytes > kMaxValueBytes) refuse_size();
  return static_cast<std::uint32_t>(bytes);
}

[[gnu::noinline]] Node* allocate_anew(std::size_t bytes, std::size_t size_class) {
  thread_local const SparesOwner owner;
  const std::uint32_t checked = counted(bytes);
  if (size_class > kLargestSizeClass || kSparesOfEachSize == 0) {
    return new (::operator new(bytes)) Node{.bytes = checked};
  }
  return new (::operator new(size_class * kSizeUnit))
      Node{.size_class = static_cast<std::uint8_t>(size_class), .bytes = checked};
}

[[gnu::always_inline]] inline Node* allocate_node(std::size_t payload_bytes) {
  const std::size_t bytes = sizeof(Node) + payload_bytes;
  const std::size_t size_class = (bytes + kSizeUnit - 1) / kSizeUnit;
  if (size_class > kLargestSizeClass || spare_nodes[size_class].first == nullptr) {
    return allocate_anew(bytes, size_class);
  }
  Spares& spares = spare_nodes[size_class];
  ++spares.room;
  return new (std::exchange(spares.first, spares.first->next))
      Node{.size_class = static_cast<std::uint8_t>(size_class), .bytes = static_cast<std::uint32_t>(bytes)};
}

void free_node(Node* node) {
  Spares& spares = spare_nodes[node->size_class];
  if (spares.room == 0) return ::operator delete(node);
  --spares.room;
  spares.first = new (node) Spares::Link{spares.first};
}

template <typename Element>
Element* payload(Node* node) {
  return reinterpret_cast<Element*>(node + 1);
}

// A finished node counts no `parts` if none of them holds a reference.
template <typename Part>
[[gnu::noinline]] void free_with_parts(Node* node) {
  std::destroy_n(payload<Part>(node), node->parts);
  free_node(node);
}

// Keys that are equal hash alike, whatever their kinds.
std::size_t hash_key(const Value& key) {
  if (key.is(Kind::kString)) return std::hash<std::string_view>{}(key.text());
  return key.is_number() ? std::hash<double>{}(key.to_double()) : 0;
}

[[gnu::always_inline]] inline bool same_key(const Value& left, const Value& right) {
  return left.is(Kind::kString) && right.is(Kind::kString) ? same_bytes(left.text(), right.text()) : left == right;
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

bool has_equal_keys(std::span<const MapEntry> entries) {
  for (const MapEntry& entry : entries) {
    for (const MapEntry* earlier = entries.data(); earlier != &entry; ++earlier) {
      if (same_key(earlier->key, entry.key)) return true;
    }
  }
  return false;
}

bool has_parts(Kind kind) {
  return kind == Kind::kList || kind == Kind::kMap || kind == Kind::kOptional || kind == Kind::kJson ||
         kind == Kind::kOpaque;
}

std::size_t stored_text_bytes(const Value& text) {
  return text.text().size() <= Parts::kInlineCapacity && text.branch() == 0 ? 0 : sizeof(Node) + text.text().size();
}

}  // namespace

static_assert(sizeof(Value) == 16 && sizeof(Node) == 16);

Node* Parts::allocate(std::size_t payload_bytes) { return allocate_node(payload_bytes); }

Value Parts::blank_list(Kind kind, std::size_t size) {
  return Value::adopt(kind, allocate_node(size * sizeof(Value)), size);
}

Value Parts::blank_map(std::size_t size) {
  return Value::adopt(Kind::kMap, allocate_node(size * sizeof(MapEntry)), size);
}

Value Parts::blank_map_like(const Value& keys) {
  const std::size_t size = keys.size();
  if (size <= kLargestUnindexedMap) return blank_map(size);
  const std::size_t slot_bytes = slot_count(size) * sizeof(std::uint32_t);
  Node* const node = allocate((size * sizeof(MapEntry)) + slot_bytes);
  std::memcpy(static_cast<void*>(payload<MapEntry>(node) + size),
              static_cast<const void*>(keys.entries().data() + size), slot_bytes);
  return Value::adopt(Kind::kMap, node, size);
}

std::size_t Value::stored_bytes() const {
  return has_parts(kind()) || is_number() ? body_.node->bytes : stored_text_bytes(*this);
}

void Value::count_stored_part(const Value& part) {
  Node& node = *body_.node;
  node.borrows |= part.borrows();
  if (part.is(Kind::kString)) {
    node.bytes = counted(node.bytes + stored_text_bytes(part));
    return;
  }
  node.bytes = counted(node.bytes + part.stored_bytes());
  if (!has_parts(part.kind())) return;
  node.depth = std::max<std::uint16_t>(node.depth, part.body_.node->depth + 1);
  if (node.depth >= kMaxValueDepth) refuse_depth();
}

void Parts::count_items(Value& list) {
  bool holds_references = false;
  for (const Value& item : list.items()) {
    list.count_part(item);
    holds_references |= item.is_counted();
  }
  if (!holds_references) list.body_.node->parts = 0;
}

void Parts::count_entries(Value& map) {
  bool holds_references = false;
  for (const MapEntry& entry : map.entries()) {
    if (entry.key.is_inline() && entry.value.is_inline()) continue;
    map.count_part(entry.key);
    map.count_part(entry.value);
    holds_references |= entry.key.is_counted() || entry.value.is_counted();
  }
  if (!holds_references) map.body_.node->parts = 0;
}

void Parts::check_keys(Value& map) {
  if (map.size() <= kLargestUnindexedMap && !has_equal_keys(map.entries())) return count_entries(map);
  map = Value::take_map({payload<MapEntry>(map.body_.node), map.size()});
}

Value Value::take_items(Kind kind, std::span<Value> items) {
  Value list = Parts::blank_list(kind, items.size());
  std::uninitialized_move(items.begin(), items.end(), payload<Value>(list.body_.node));
  list.body_.node->parts = list.size();
  Parts::count_items(list);
  return list;
}

Value Value::adopt_entries(Node* node, std::size_t size) {
  node->parts = static_cast<std::uint32_t>(size);
  Value map = adopt(Kind::kMap, node, size);
  Parts::count_entries(map);
  return map;
}

Value Value::take_map(std::span<MapEntry> entries) {
  std::vector<std::uint32_t> slots(slot_count(entries.size()));
  const std::span<MapEntry> unique = merge_equal_keys(entries, slots);
  if (slot_count(unique.size()) != slots.size()) return take_map(unique);
  Node* node = allocate_node(unique.size_bytes() + std::span(slots).size_bytes());
  MapEntry* end = std::uninitialized_move(unique.begin(), unique.end(), payload<MapEntry>(node));
  std::copy(slots.begin(), slots.end(), reinterpret_cast<std::uint32_t*>(end));
  return adopt_entries(node, unique.size());
}

Value Value::take_map_like(const Value& keys, std::span<Value> values) {
  MapBuilder map(keys);
  Value* value = values.data();
  for (const MapEntry& named : keys.entries()) {
    map.add([&] { return MapEntry{named.key, std::move(*value++)}; });
  }
  return std::move(map).finish();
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

Value Value::opaque(std::unique_ptr<const Opaque> object) {
  const std::size_t bytes = sizeof(OpaqueNode) + object->memory_bytes();
  return adopt(Kind::kOpaque, new OpaqueNode{{.bytes = counted(bytes)}, std::move(object)}, 0);
}

const Opaque& Value::as_opaque() const { return *static_cast<const OpaqueNode*>(body_.node)->object; }

void Value::destroy(Kind kind, Node* node) noexcept {
  if (kind == Kind::kJson) return detail::JsonDocument::release(static_cast<detail::JsonDocument*>(node));
  if (kind == Kind::kMap) return free_with_parts<MapEntry>(node);
  if (kind == Kind::kList || kind == Kind::kOptional) return free_with_parts<Value>(node);
  if (kind != Kind::kOpaque) return free_node(node);
  delete static_cast<OpaqueNode*>(node);
}

}  // namespace millrace::expr
