#include "worker/engine/processors/entry_store.h"

#include <fmt/format.h>

#include <any>
#include <memory>
#include <utility>

#include "worker/engine/processors/fields.h"
#include "worker/engine/processors/support.h"

namespace millrace::processors {
namespace {

constexpr std::size_t kShownKeyBytes = 200;

// A note's value is the prefix of its key and then the count, whatever the store's format.
bool is_note(const Value& value) {
  return value.is(expr::Kind::kBytes) && value.text().starts_with(state::kNotePrefix);
}

template <typename Shared>
Shared* attached_to(state::Store& store) {
  std::any& attachment = store.attachment();
  return attachment.has_value() ? &std::any_cast<Shared&>(attachment) : &attachment.emplace<Shared>();
}

class EntryCodec final : public state::Codec<CacheEntry> {
 public:
  explicit EntryCodec(serde::FormatPtr format) : format_(std::move(format)) {}

  void encode(const CacheEntry& entry, std::string& out) override {
    if (is_note(entry.value)) {
      out += entry.value.text();
      return;
    }
    format_->encode(entry.stored(), out);
  }
  CacheEntry decode(std::string_view bytes) override {
    if (bytes.starts_with(state::kNotePrefix)) return {.value = Value::bytes(bytes)};
    return {.value = format_->decode(bytes).owned()};
  }
  [[nodiscard]] std::size_t heap_bytes(const CacheEntry& entry) const override { return entry.heap_bytes(); }

 private:
  serde::FormatPtr format_;
};

}  // namespace

Value CacheEntry::visible() const { return field_set == nullptr ? visible_row(value) : field_set->visible(*this); }

Value CacheEntry::stored() const { return field_set == nullptr ? value : field_set->stored(*this); }

std::size_t CacheEntry::heap_bytes() const {
  // An object knows its weight better once it has been encoded than when it was made.
  if (value.is(expr::Kind::kOpaque)) return value.as_opaque().memory_bytes();
  std::size_t bytes = value.memory_bytes() + (fields.capacity() * sizeof(Field));
  for (const Field& field : fields) bytes += field.result.memory_bytes() + field.working.memory_bytes();
  return bytes;
}

EntryStore::EntryStore(Context& context, const StoreSpec& spec)
    : EntryStore(context.store(spec.definition.name), spec) {}

EntryStore::EntryStore(const StoreLocation& location, const StoreSpec& spec)
    : StoreView(*location.state, location.index, std::make_shared<EntryCodec>(spec.value_format)),
      shared_(attached_to<Shared>(store())),
      max_entry_bytes_(location.max_entry_bytes),
      schema_(&spec.definition.schema()),
      key_format_(spec.key_format),
      value_format_(spec.value_format),
      keeps_any_value_(value_format_ == serde::exact_format()),
      keeps_integers_(value_format_ == serde::long_format() || value_format_ == serde::json_format()) {}

std::string_view EntryStore::encode_key(const Value& key) { return key_bytes(*key_format_, key, key_scratch_); }

state::EntryId EntryStore::id_of(std::string_view key, const std::optional<Window>& window) {
  if (!window) return {key};
  if (timed()) return schema_->id_of(key, {window->start, window->end});
  windowed_key_scratch_ = key;
  append_big_endian(windowed_key_scratch_, window->end);
  append_big_endian(windowed_key_scratch_, window->start);
  return {windowed_key_scratch_};
}

Row EntryStore::row(std::string_view key, const std::optional<Window>& window) {
  const EntryItem* item = get(key, window);
  return item == nullptr ? Row{} : Row{item->value.visible(), item->timestamp};
}

Row EntryStore::row_before(std::string_view key, const std::optional<Window>& window) {
  return &slot(key, window).value() == shared_->changing ? shared_->before : row(key, window);
}

void EntryStore::keep_row_before(std::string_view key, const std::optional<Window>& window) {
  shared_->before = row(key, window);
  shared_->changing = &slot(key, window).value();
}

std::string_view EntryStore::note_key(std::string_view name) {
  note_key_scratch_ = state::kNotePrefix;
  return note_key_scratch_ += name;
}

std::int64_t EntryStore::note(std::string_view name, const std::optional<Window>& window) {
  const EntryItem* item = get(note_key(name), window);
  return item == nullptr ? 0
                         : read_big_endian<std::int64_t>(item->value.value.text().substr(state::kNotePrefix.size()));
}

void EntryStore::set_note(std::string_view name, const std::optional<Window>& window, std::int64_t count,
                          Millis timestamp) {
  std::string bytes(state::kNotePrefix);
  append_big_endian(bytes, count);
  put(note_key(name), window, count == 0 ? Value() : Value::bytes(bytes), timestamp);
}

bool EntryStore::may_have_notes() const {
  return timed() || scan(state::kNotePrefix, state::kNotePrefix).next() != nullptr;
}

void EntryStore::put(std::string_view key, const std::optional<Window>& window, Value value, Millis timestamp) {
  const EntrySlot blank = blank_at(id_of(key, window));
  if (value.is_null()) {
    blank.erase(timestamp);
  } else {
    blank.set({.value = std::move(value)}, timestamp);
  }
}

void EntryStore::append(std::string_view key, Value value, Millis timestamp) {
  blank_at({key, timestamp, store().next_sequence()}).set({.value = std::move(value)}, timestamp);
}

Value EntryStore::in_format(const Value& value) {
  if (keeps_any_value_ || value.is_null() || (keeps_integers_ && value.is(expr::Kind::kInt))) return value.owned();
  if (value.is(expr::Kind::kJson) && value_format_ == serde::json_format()) return value.owned();
  return serde::decode(*value_format_, serde::encode(*value_format_, value, value_scratch_)).owned();
}

std::size_t EntryStore::entry_bytes(std::string_view key, const Value& value) {
  return key.size() + kKeySuffixBytes + serde::encode(*value_format_, value, value_scratch_).value_or("").size();
}

bool EntryStore::fits(std::string_view key, const Value& value) {
  return surely_fits(key, most_encoded_bytes(value)) || entry_bytes(key, value) <= max_entry_bytes_;
}

void EntryStore::require_room(std::string_view key, const Value& value) {
  const std::size_t bytes = entry_bytes(key, value);
  if (bytes <= max_entry_bytes_) return;
  throw expr::ValueError(
      fmt::format("in store {}, the entry for key {:?} would take {} bytes, but its changelog allows {}; keep less "
                  "under one key, or raise that topic's max.message.bytes and restart the workers",
                  definition().name, key.substr(0, kShownKeyBytes), bytes, max_entry_bytes_));
}

Value EntryStore::storable(std::string_view key, const Value& value) {
  Value stored = in_format(value);
  if (!surely_fits(key, most_encoded_bytes(stored))) require_room(key, stored);
  return stored;
}

void EntryStore::make_storable(std::string_view key, CacheEntry& entry) {
  if (entry.field_set == nullptr) {
    entry.value = storable(key, entry.value);
  } else if (!keeps_any_value_) {
    entry.reset(storable(key, entry.stored()));
  } else if (!surely_fits(key, entry.field_set->most_stored_bytes(entry))) {
    require_room(key, entry.stored());
  }
}

EntryScan EntryStore::scan(std::string_view prefix, std::string_view from, state::Direction direction) const {
  return EntryScan(store().scan_keys(from, state::after_prefix(prefix), direction));
}

EntryScan EntryStore::scan_in_window(Millis start, std::string_view prefix, std::string_view from) const {
  return EntryScan(store().scan_keys_at(start, from, state::after_prefix(prefix).value()));
}

EntryScan EntryStore::scan_back(std::string_view from, std::string_view to) const {
  return EntryScan(store().scan_keys(from, to, state::Direction::kBackward));
}

EntryScan EntryStore::scan_windows(std::string_view key, Millis from, Millis to, state::Direction direction) const {
  return EntryScan(store().scan_key(key, from, to, state::kLatest, direction));
}

EntryScan EntryStore::scan_sessions(std::string_view key, Millis earliest_end, Millis latest_start) const {
  return EntryScan(store().scan_key(key, earliest_end, state::kLatest, latest_start, state::Direction::kForward));
}

}  // namespace millrace::processors
