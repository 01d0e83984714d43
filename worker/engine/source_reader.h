#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "worker/engine/envelope_reader.h"
#include "worker/engine/task_engine.h"
#include "worker/plan/logical_plan.h"

namespace millrace::topology {

// Lends an input's headers to a record.
class InputHeaders final : public Headers {
 public:
  explicit InputHeaders(HeaderSource* source) : source_(source) {}
  [[nodiscard]] std::span<const HeaderView> list() override { return source_->headers(); }
  [[nodiscard]] Headers* if_any() { return source_ == nullptr ? nullptr : this; }

 private:
  HeaderSource* source_;
};

// Decodes the records of one source node, and finds their event time.
class SourceReader {
 public:
  // Both must outlive it. With `plan`, an origin that has come through a repartition topic gets its topic's name.
  explicit SourceReader(const Node& node, const LogicalPlan* plan = nullptr);

  // Fills in all of `record` but its headers, which the caller has set. From a user's topic, the caller also sets its
  // origin. From a repartition topic, that is valid until the next call. Throws expr::ValueError.
  void read(const InputRecord& input, Millis now, Record& record);

  // 0 if it has none. Whatever was parsed for it is kept for `read`.
  Millis event_time(const InputRecord& input, Millis now, const RecordOrigin* origin = nullptr);
  // What the record will move stream time to, if anything.
  std::optional<Millis> stream_time_of(const InputRecord& input, Millis now, const RecordOrigin* origin);

 private:
  struct Peeked {
    std::int64_t offset = 0;
    const char* bytes = nullptr;
    Value value;
    Millis time = 0;
  };

  void read_any(const InputRecord& input, Millis now, Record& record);
  bool take_peeked(const InputRecord& input, Record& record);
  [[nodiscard]] std::span<const HeaderView> headers_to_read(const Record& record) const {
    return reads_headers_ ? record.header_list() : std::span<const HeaderView>();
  }
  void check_unit(const Value& time, Millis now);
  void name_origin();
  void find_time(Millis now, Record& record);
  Millis evaluate_time(Millis now, const Record& record);

  const Origin* at_;
  const steps::ReadTopics* users_topics_;  // Just one of the two is null.
  const steps::ReadRepartition* repartition_;
  // They may hold schema ids. Other formats do not pay for parsing them.
  bool reads_headers_ = users_topics_ != nullptr && (users_topics_->source.key_format->traits().needs_registry ||
                                                     users_topics_->source.value_format->traits().needs_registry);
  // Its keys are strings, and its values need no more than their format. Most sources are so.
  bool is_plain_ = false;
  bool reads_json_ = false;
  std::unique_ptr<EnvelopeReader> envelope_;  // Null for a source without one.
  const LogicalPlan* plan_;
  std::map<std::uint32_t, std::string_view> topic_names_;  // Those of the plan that have been asked for.
  RecordOrigin origin_;
  std::optional<Peeked> peeked_;
  bool checked_unit_ = false;
};

}  // namespace millrace::topology
