#include "worker/processors/cell_store.h"

#include <fmt/format.h>

#include <any>
#include <memory>
#include <utility>

#include "worker/processors/fields.h"
#include "worker/processors/support.h"

namespace millrace::processors {
namespace {

// For what a window or a queue adds to a key.
constexpr std::size_t kKeySuffixBytes = 32;
// For what `most_encoded_bytes` leaves out: a version, a tag, and a number or a short text.
constexpr std::size_t kSmallValueBytes = 128;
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

class CellCodec final : public state::Codec<Cell> {
 public:
  explicit CellCodec(serde::FormatPtr format) : format_(std::move(format)) {}

  void encode(const Cell& cell, std::string& out) override {
    if (is_note(cell.value)) {
      out += cell.value.text();
      return;
    }
    format_->encode(cell.stored(), out);
  }
  Cell decode(std::string_view bytes) override {
    if (bytes.starts_with(state::kNotePrefix)) return {.value = Value::bytes(bytes)};
    return {.value = format_->decode(bytes).owned()};
  }
  [[nodiscard]] std::size_t heap_bytes(const Cell& cell) const override {
    // An object knows its weight better now that it has been encoded than when it was made.
    if (cell.value.is(expr::Kind::kOpaque)) return cell.value.as_opaque().memory_bytes();
    std::size_t bytes = cell.value.memory_bytes() + (cell.fields.capacity() * sizeof(Cell::Field));
    for (const Cell::Field& field : cell.fields) bytes += field.result.memory_bytes() + field.working.memory_bytes();
    return bytes;
  }

 private:
  serde::FormatPtr format_;
};

}  // namespace

Value Cell::visible() const { return field_set == nullptr ? visible_row(value) : field_set->visible(*this); }

Value Cell::stored() const { return field_set == nullptr ? value : field_set->stored(*this); }

CellStore::CellStore(Context& context, const StoreSpec& spec) : CellStore(context.store(spec.definition.name), spec) {}

CellStore::CellStore(const StoreLocation& location, const StoreSpec& spec)
    : StoreView(*location.state, location.index, std::make_shared<CellCodec>(spec.value_format)),
      shared_(attached_to<Shared>(store())),
      max_entry_bytes_(location.max_entry_bytes),
      kind_(spec.definition.kind),
      key_format_(spec.key_format),
      value_format_(spec.value_format),
      keeps_any_value_(value_format_ == serde::exact_format()),
      keeps_integers_(value_format_ == serde::long_format() || value_format_ == serde::json_format()) {}

std::string_view CellStore::encode_key(const Value& key) { return key_bytes(*key_format_, key, key_scratch_); }

state::EntryId CellStore::id_of(std::string_view key, const std::optional<Window>& window) {
  if (!window) return {key};
  if (kind_ == state::StoreKind::kWindow) return {key, window->start};
  if (kind_ == state::StoreKind::kSession) return {key, window->end, window->start};
  windowed_key_scratch_ = key;
  append_big_endian(windowed_key_scratch_, window->end);
  append_big_endian(windowed_key_scratch_, window->start);
  return {windowed_key_scratch_};
}

Row CellStore::row(std::string_view key, const std::optional<Window>& window) {
  const CellItem* item = get(key, window);
  return item == nullptr ? Row{} : Row{item->value.visible(), item->timestamp};
}

Row CellStore::row_before(std::string_view key, const std::optional<Window>& window) {
  return &slot(key, window).value() == shared_->changing ? shared_->before : row(key, window);
}

void CellStore::keep_row_before(std::string_view key, const std::optional<Window>& window) {
  shared_->before = row(key, window);
  shared_->changing = &slot(key, window).value();
}

std::string_view CellStore::note_key(std::string_view name) {
  note_key_scratch_ = state::kNotePrefix;
  return note_key_scratch_ += name;
}

std::int64_t CellStore::note(std::string_view name, const std::optional<Window>& window) {
  const CellItem* item = get(note_key(name), window);
  return item == nullptr ? 0
                         : read_big_endian<std::int64_t>(item->value.value.text().substr(state::kNotePrefix.size()));
}

void CellStore::set_note(std::string_view name, const std::optional<Window>& window, std::int64_t count,
                         Millis timestamp) {
  std::string bytes(state::kNotePrefix);
  append_big_endian(bytes, count);
  put(note_key(name), window, count == 0 ? Value() : Value::bytes(bytes), timestamp);
}

bool CellStore::may_have_notes() const {
  return kind_ != state::StoreKind::kKeyValue || scan(state::kNotePrefix, state::kNotePrefix).next() != nullptr;
}

void CellStore::put(std::string_view key, const std::optional<Window>& window, Value value, Millis timestamp) {
  const CellSlot blank = blank_at(id_of(key, window));
  if (value.is_null()) {
    blank.erase(timestamp);
  } else {
    blank.set({.value = std::move(value)}, timestamp);
  }
}

void CellStore::append(std::string_view key, Value value, Millis timestamp) {
  blank_at({key, timestamp, store().next_sequence()}).set({.value = std::move(value)}, timestamp);
}

Value CellStore::in_format(const Value& value) {
  if (keeps_any_value_ || value.is_null() || (keeps_integers_ && value.is(expr::Kind::kInt))) return value.owned();
  if (value.is(expr::Kind::kJson) && value_format_ == serde::json_format()) return value.owned();
  return serde::decode(*value_format_, serde::encode(*value_format_, value, value_scratch_)).owned();
}

bool CellStore::surely_fits(std::string_view key, std::size_t most_value_bytes) const {
  return key.size() + kKeySuffixBytes + most_value_bytes + kSmallValueBytes <= max_entry_bytes_;
}

std::size_t CellStore::entry_bytes(std::string_view key, const Value& value) {
  return key.size() + kKeySuffixBytes + serde::encode(*value_format_, value, value_scratch_).value_or("").size();
}

bool CellStore::fits(std::string_view key, const Value& value) {
  return surely_fits(key, most_encoded_bytes(value)) || entry_bytes(key, value) <= max_entry_bytes_;
}

void CellStore::require_room(std::string_view key, const Value& value) {
  const std::size_t bytes = entry_bytes(key, value);
  if (bytes <= max_entry_bytes_) return;
  throw expr::ValueError(
      fmt::format("in store {}, the entry for key {:?} would take {} bytes, but its changelog allows {}; keep less "
                  "under one key, or raise that topic's max.message.bytes and restart the workers",
                  definition().name, key.substr(0, kShownKeyBytes), bytes, max_entry_bytes_));
}

Value CellStore::storable(std::string_view key, const Value& value) {
  Value stored = in_format(value);
  if (!surely_fits(key, most_encoded_bytes(stored))) require_room(key, stored);
  return stored;
}

void CellStore::make_storable(std::string_view key, Cell& cell) {
  if (cell.field_set == nullptr) {
    cell.value = storable(key, cell.value);
  } else if (!keeps_any_value_) {
    cell.reset(storable(key, cell.stored()));
  } else if (!surely_fits(key, cell.field_set->most_stored_bytes(cell))) {
    require_room(key, cell.stored());
  }
}

CellScan CellStore::scan(std::string_view prefix, std::string_view from, state::Direction direction) const {
  return CellScan(store().scan_keys(from, state::after_prefix(prefix), direction));
}

CellScan CellStore::scan_windows(std::string_view key, Millis from, Millis to, state::Direction direction) const {
  return CellScan(store().scan_key(key, from, to, state::kLatest, direction));
}

CellScan CellStore::scan_sessions(std::string_view key, Millis earliest_end, Millis latest_start) const {
  return CellScan(store().scan_key(key, earliest_end, state::kLatest, latest_start, state::Direction::kForward));
}

}  // namespace millrace::processors
