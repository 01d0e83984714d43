#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "worker/value/value.h"

namespace millrace::topology {

using expr::Value;

// A record's headers, which are parsed only when something asks for them.
class Headers {
 public:
  virtual ~Headers() = default;
  [[nodiscard]] virtual std::span<const HeaderView> list() = 0;
};

// Headers that borrow nothing. Moving it keeps its views valid.
class OwnedHeaders final : public Headers {
 public:
  OwnedHeaders() = default;
  OwnedHeaders(const OwnedHeaders&) = delete;
  OwnedHeaders& operator=(const OwnedHeaders&) = delete;
  OwnedHeaders(OwnedHeaders&&) = default;
  OwnedHeaders& operator=(OwnedHeaders&&) = default;
  ~OwnedHeaders() override = default;

  // Copies `headers`, which must not point into this object.
  void assign(std::span<const HeaderView> headers);
  [[nodiscard]] std::span<const HeaderView> list() override { return views_; }
  [[nodiscard]] std::size_t memory_bytes() const { return text_.capacity() + (views_.capacity() * sizeof(HeaderView)); }

 private:
  std::vector<char> text_;
  std::vector<HeaderView> views_;
};

// Tumbling and hopping windows leave out `end`; sliding windows and sessions include it.
struct Window {
  Millis start = 0;
  Millis end = 0;
  bool operator==(const Window&) const = default;
};

// One of a step's inputs, from 0.
using Port = std::uint32_t;

// The record of a user's topic that another stems from, also across repartition topics.
struct RecordOrigin {
  std::uint32_t topic = 0;  // The `progress_id` of its name, which LogicalPlan::input_topic gives back.
  std::int32_t partition = 0;
  std::int64_t offset = 0;
  std::string_view topic_name;  // Empty if it came through a repartition topic, and no flow reads its topic any more.
  bool operator==(const RecordOrigin&) const = default;
};

// A stream's record or a table's change. It may borrow, and so is valid only during the call that it is passed to.
// Keys match by their bytes: a processor encodes `key` in the key format of the store that it looks into.
struct Record {
  Value key;
  Value value;      // Null is a tombstone.
  Value old_value;  // Of a table's change, where a later step asked for old values. Null otherwise.
  Millis timestamp = 0;
  Headers* headers = nullptr;  // Null when there are none.
  std::optional<Window> window;
  std::optional<int> partition;  // Set only on a foreign-key join's responses: where they must be written.
  std::int64_t copies = 1;       // How many records of its key it stands for. Above 1 only on the way to a count.
  const RecordOrigin* origin = nullptr;  // Null if it was held back, or stands for several.
  // It stems from a delete for which an expression failed, and goes on only so that tables lose their row. It moves no
  // stream time, and no aggregation or join of streams takes it.
  bool only_deletes = false;
  // A change of a table with history that has a later version of the row already. `with_value` does not keep this.
  bool superseded = false;
  // Of a grouped table's change, where an aggregate must tell equal rows apart: a hash of the key that the row has in
  // its table. Otherwise 0. `with_value` does not keep this.
  std::uint64_t row_id = 0;

  [[nodiscard]] std::span<const HeaderView> header_list() const {
    return headers == nullptr ? std::span<const HeaderView>() : headers->list();
  }
  // The same record with another value.
  [[nodiscard]] Record with_value(Value new_value, Value old = {}) const {
    return {key,    std::move(new_value), std::move(old), timestamp, headers, window, std::nullopt, 1,
            origin, only_deletes};
  }
  // The tombstone that goes on where a step can compute nothing for this one.
  [[nodiscard]] Record as_bare_delete() const {
    Record bare = with_value({});
    bare.only_deletes = true;
    return bare;
  }
};

// For a header: strings and bytes as they are, and the rest as in a `string` key. The result points into
// `value` or `scratch`. Throws expr::ValueError.
NullableBytes plain_text(const Value& value, std::string& scratch);

}  // namespace millrace::topology
