#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "worker/plan/graph.h"

namespace millrace::topology {

// Lends an input's headers to a record.
class InputHeaders final : public processors::Headers {
 public:
  explicit InputHeaders(HeaderSource* source) : source_(source) {}
  [[nodiscard]] std::span<const HeaderView> list() override { return source_->headers(); }
  [[nodiscard]] processors::Headers* if_any() { return source_ == nullptr ? nullptr : this; }

 private:
  HeaderSource* source_;
};

// Decodes the records of one source node, and finds their event time.
class SourceReader {
 public:
  explicit SourceReader(const Node& node) : node_(&node) {}

  // Fills in all of `record` but its headers, which the caller has set. Returns false for a stream's tombstone that
  // gives no event time. Throws expr::ValueError.
  bool read(const InputRecord& input, Millis now, Record& record);

  // 0 if it has none. Whatever was parsed for it is kept for `read`.
  Millis event_time(const InputRecord& input, Millis now);

 private:
  struct Peeked {
    std::int64_t offset = 0;
    const char* bytes = nullptr;
    Value value;
    Millis time = 0;
  };

  bool find_time(Millis now, Record& record);
  Millis evaluate_time(Millis now, const Record& record);

  const Node* node_;
  std::optional<Peeked> peeked_;
  bool checked_unit_ = false;
};

}  // namespace millrace::topology
