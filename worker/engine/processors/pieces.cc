#include "worker/engine/processors/pieces.h"

#include <algorithm>
#include <optional>
#include <string>

#include "worker/engine/processors/sliced.h"

// An entry whose value is in pieces holds the list [2, serial, count]. To a version that knows only whole values, that
// is a newer packing. A piece's key is 'p', the serial and its own number; its value is a part of the encoded whole.
namespace millrace::processors {
namespace {

constexpr char kPieces = 'p';
constexpr std::int64_t kInPieces = 2;
// For a piece's key, and what the format adds to its bytes.
constexpr std::size_t kPieceOverhead = 64;

struct Pieces {
  std::int64_t serial = 0;
  std::int64_t count = 0;

  [[nodiscard]] std::string key(std::int64_t piece) const {
    std::string bytes = queue_key(kPieces, serial);
    append_big_endian(bytes, piece);
    return bytes;
  }
  void erase_from(EntryStore& store, std::int64_t first, Millis timestamp) const {
    for (std::int64_t piece = first; piece < count; ++piece) store.put(key(piece), {}, {}, timestamp);
  }
};

std::optional<Pieces> pieces_of(const Value& stored) {
  if (!stored.is(expr::Kind::kList)) return std::nullopt;
  const std::span<const Value> items = stored.items();
  if (items.size() != 3 || !items[0].is(expr::Kind::kInt) || items[0].as_int() != kInPieces) return std::nullopt;
  return Pieces{items[1].as_int(), items[2].as_int()};
}

std::int64_t unused_serial(const EntryStore& store) {
  EntryScan scan = store.scan({&kPieces, 1}, {&kPieces, 1}, state::Direction::kBackward);
  const EntryItem* last = scan.next();
  return last == nullptr ? 0 : queue_position(last->key) + 1;
}

}  // namespace

Value cut_to_fit(EntryStore& store, std::string_view key, const Value& packed, const Value& replaced,
                 Millis timestamp) {
  if (store.fits(key, packed)) {
    erase_pieces(store, replaced, timestamp);
    return packed;
  }
  std::string bytes;
  serde::exact_format()->encode(packed, bytes);
  const std::size_t size = std::max(store.max_entry_bytes(), kPieceOverhead + 1) - kPieceOverhead;
  const std::optional<Pieces> before = pieces_of(replaced);
  const Pieces now{before ? before->serial : unused_serial(store),
                   static_cast<std::int64_t>((bytes.size() + size - 1) / size)};
  Value entry = store.storable(
      key, Value::list({Value::integer(kInPieces), Value::integer(now.serial), Value::integer(now.count)}));
  for (std::int64_t piece = 0; piece < now.count; ++piece) {
    const std::string_view part = std::string_view(bytes).substr(static_cast<std::size_t>(piece) * size, size);
    store.put(now.key(piece), {}, Value::bytes(part), timestamp);
  }
  if (before) before->erase_from(store, now.count, timestamp);
  return entry;
}

Value joined_pieces(EntryStore& store, const Value& stored) {
  const std::optional<Pieces> pieces = pieces_of(stored);
  if (!pieces) return stored.owned();
  std::string bytes;
  for (std::int64_t piece = 0; piece < pieces->count; ++piece) {
    const EntryItem* item = store.get(pieces->key(piece));
    if (item == nullptr) {
      throw std::runtime_error("store " + store.definition().name +
                               " lacks a piece of a held update, so its changelog has lost records; start over with "
                               "spec.reprocess or `millrace reset`");
    }
    bytes += item->value.value.text();
  }
  return serde::exact_format()->decode(bytes).owned();
}

void erase_pieces(EntryStore& store, const Value& stored, Millis timestamp) {
  if (const std::optional<Pieces> pieces = pieces_of(stored)) pieces->erase_from(store, 0, timestamp);
}

}  // namespace millrace::processors
