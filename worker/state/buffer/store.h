#pragma once

#include <any>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "worker/state/engines/byte_store.h"
#include "worker/state/schema/entry_id.h"
#include "worker/state/schema/store_definition.h"

// The part of a store that does not depend on the type of its values. Processors use the typed views in stores.h.
namespace millrace::state {

// An entry without its decoded value, which a subclass adds. Only `Store` and the typed views touch it.
struct Entry {
  virtual ~Entry() = default;
  [[nodiscard]] EntryId id() const { return {key, time, tail}; }

  enum class InEngine : std::uint8_t { kUnknown, kNo, kYes };

  std::string key;
  Millis time = 0;
  std::int64_t tail = 0;
  Millis timestamp = 0;
  bool present = false;
  bool was_present = false;  // As of its last load or write.
  bool expired = false;      // It was beyond retention when it was looked up, so that writes to it go nowhere.
  InEngine in_engine = InEngine::kUnknown;
  std::uint32_t writes = 0;   // Since the last commit.
  std::uint32_t used_in = 0;  // The number of the commit that last used it.
  std::uint32_t bytes = 0;
  std::size_t hash = 0;    // Of its id.
  Entry* older = nullptr;  // Its neighbours in the order of use.
  Entry* newer = nullptr;
};

// Makes entries for one type of value.
class EntryCodec {
 public:
  virtual ~EntryCodec() = default;
  [[nodiscard]] virtual std::unique_ptr<Entry> make() const = 0;
  virtual void decode(std::string_view bytes, Entry& entry) = 0;
  virtual void encode(const Entry& entry, std::string& out) = 0;
  [[nodiscard]] virtual std::size_t footprint(const Entry& entry) const = 0;
};

class Cursor {
 public:
  virtual ~Cursor() = default;
  // Null at the end.
  virtual const Entry* next() = 0;
};

class Store {
 public:
  virtual ~Store() = default;
  [[nodiscard]] virtual const StoreDefinition& definition() const = 0;

  // Replaces the codec. Throws std::logic_error if the last one was of another type.
  virtual void bind(std::unique_ptr<EntryCodec> codec) = 0;

  // The entry, present or not. Without `load` it may be blank, and must be written at once.
  virtual Entry& find(const EntryId& id, bool load) = 0;
  // Call after each change to an entry.
  virtual void wrote(Entry& entry) = 0;
  virtual std::int32_t next_sequence() = 0;
  [[nodiscard]] virtual Millis expired_before() const = 0;

  // `to` is left out; without it the scan has no end.
  virtual std::unique_ptr<Cursor> scan_keys(std::string_view from, std::optional<std::string_view> to,
                                            Direction direction) = 0;
  // Forward through a timed store's keys, without `to`. Every entry in that range must have that `time`.
  virtual std::unique_ptr<Cursor> scan_keys_at(Millis time, std::string_view from, std::string_view to) = 0;
  // These two include both ends.
  virtual std::unique_ptr<Cursor> scan_key(std::string_view key, Millis from, Millis to, std::int64_t max_tail,
                                           Direction direction) = 0;
  virtual std::unique_ptr<Cursor> scan_times(Millis from, Millis to, Direction direction) = 0;
  // Needs no index. It gives all of each segment that the range touches, by key and then by time.
  virtual std::unique_ptr<Cursor> scan_around(Millis from, Millis to, Direction direction) = 0;

  // For whatever the views of this store have to share. It is not stored.
  [[nodiscard]] std::any& attachment() { return attachment_; }

 private:
  std::any attachment_;
};

}  // namespace millrace::state
