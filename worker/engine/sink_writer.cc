#include "worker/engine/sink_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <vector>

#include "common/base/murmur2.h"
#include "worker/engine/payload.h"
#include "worker/engine/topic_router.h"
#include "worker/plan/change_header.h"
#include "worker/serde/keys.h"
#include "worker/serde/registry/schema_id.h"

namespace millrace::topology {
namespace {

using Digits = std::array<char, 20>;

std::string_view decimal(Digits& digits, Millis number) {
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

// Hundreds of tasks must not each keep their largest value.
constexpr std::size_t kMostKeptBytes = std::size_t{32} << 10U;

// A pattern's topic may be gone, and its name with it, before its records have come through a repartition topic.
bool has_pattern(const LogicalPlan& plan) {
  return std::ranges::any_of(plan.nodes, [](const Node& node) {
    const auto* read = node.as<steps::ReadTopics>();
    return read != nullptr && !read->source.topic_pattern.empty();
  });
}

class SinkWriter final : public processors::Processor {
 public:
  SinkWriter(const Node& node, processors::Context& context, Output& output, std::size_t index, OrderTimeOf order_time,
             const LogicalPlan& plan)
      : users_topic_(node.as<steps::WriteTopic>()),
        repartition_(node.as<steps::WriteRepartition>()),
        topic_(node.topic_written()),
        key_format_(repartition_ != nullptr ? repartition_->key_format : users_topic_->sink.key_format),
        value_format_(repartition_ != nullptr ? nullptr : users_topic_->sink.value_format),
        partitioner_(repartition_ != nullptr ? repartition_->partitioner : users_topic_->sink.partitioner),
        drops_null_keys_(repartition_ != nullptr && repartition_->drops_null_keys),
        writes_origins_(repartition_ != nullptr && (plan.keeps_all_origins() || !repartition_->may_have_old_values())),
        names_origins_(has_pattern(plan)),
        context_(context),
        output_(output),
        index_(index),
        order_time_(std::move(order_time)) {
    if (users_topic_ != nullptr && users_topic_->sink.route) {
      router_ = std::make_unique<TopicRouter>(plan, *users_topic_->sink.route);
    }
  }

  void process(const Record& record) override {
    if (is_plain_ && record.timestamp >= 0 && !record.window && record.header_list().empty()) {
      OutputRecord out;
      out.key = serde::encode(*key_format_, record.key, key_);
      out.value = serde::encode(*value_format_, record.value, value_);
      out.timestamp = record.timestamp;
      send(out);
    } else {
      write_any(record);
    }
    if (value_.capacity() > kMostKeptBytes) std::string().swap(value_);
  }

 private:
  void send(const OutputRecord& out) {
    try {
      output_.send(index_, out);
    } catch (const Unproducible& refusal) {
      throw expr::ValueError(refusal.what());
    }
  }

  [[gnu::noinline]] void write_any(const Record& record) {
    if (drops_null_keys_ && record.key.is_null()) {
      context_.count_drop(processors::Drop::kNullKey);
      return;
    }
    if (record.timestamp < 0) throw expr::ValueError(fmt::format("the timestamp {} is negative", record.timestamp));
    if (router_ && !follow_route(record)) return context_.count_drop(processors::Drop::kNullValue);
    OutputRecord out{.key = serde::encode(*key_format_, record.key, key_),
                     .value = encoded_value(record),
                     .timestamp = record.timestamp,
                     .headers = record.header_list()};
    if (repartition_ == nullptr) out.headers = without_change(out.headers, own_headers_);
    if (partitioner_) out.partition = chosen_partition(record);
    if (repartition_ != nullptr) {
      if (record.partition) out.partition = record.partition;
      if (repartition_->is_detour) out.partition = context_.partition();
    } else if (record.window && users_topic_->sink.windowed_key) {
      put_window_in_key(*record.window, out);
    } else if (record.window) {
      put_window_in_headers(*record.window, out);
    }
    if (writes_key_id_ || writes_value_id_) remove_schema_ids(out);
    if (multicasts_) return multicast(record, out);
    send(out);
  }

  // Returns false for a delete whose topic cannot be told.
  bool follow_route(const Record& record) {
    const Route& route = *users_topic_->sink.route;
    const std::optional<Value> name = steps::unless_deleted(record, route.name);
    if (!name || (name->is_null() && record.value.is_null())) return false;
    const std::string& topic = router_->topic_for(*name);
    topic_ = topic;
    try {
      output_.route(topic);
    } catch (const Unproducible& refusal) {
      throw expr::ValueError(refusal.what());
    }
    if (!route.formats || topic == formats_topic_) return true;
    TopicFormats formats = route.formats(topic);
    if (formats.key) key_format_ = std::move(formats.key);
    if (formats.value) value_format_ = std::move(formats.value);
    formats_topic_ = topic;
    return true;
  }

  // It goes to all of its partitions or to none.
  void multicast(const Record& record, OutputRecord out) {
    const int partitions = output_.partitions(index_);
    const std::optional<std::set<int>> chosen = users_topic_->sink.multicaster(record, partitions);
    if (!chosen) return send(out);
    for (const int partition : *chosen) require_partition(partition, partitions);
    for (const int partition : *chosen) {
      out.partition = partition;
      send(out);
    }
  }

  NullableBytes encoded_value(const Record& record) {
    if (repartition_ == nullptr) return serde::encode(*value_format_, record.value, value_);
    const Millis place = order_time_ ? order_time_(record) : record.timestamp;
    PayloadNotes notes;
    // Of other topics' records, only a foreign-key join's word that a right row is missing has an old value.
    if (writes_origins_ && (record.old_value.is_null() || repartition_->may_have_old_values())) {
      notes.origin = record.origin;
      notes.names_topic = names_origins_;
    }
    const serde::KeyTypes::Need need = key_types_.need_of(record.key);
    notes.key_is_json = need == serde::KeyTypes::Need::kParsing;
    if (need == serde::KeyTypes::Need::kCopy) notes.key = key_types_.copy_of(record.key);
    if (repartition_->of_groups) {
      if (order_time_) notes.order_time = place;
      encode_group_change(record, value_, notes);
    } else {
      if (place != record.timestamp) notes.order_time = place;
      encode_payload(record, value_, notes);
    }
    return value_;
  }

  std::optional<int> chosen_partition(const Record& record) const {
    const int partitions = output_.partitions(index_);
    const std::optional<int> partition = partitioner_(record, partitions);
    if (partition) require_partition(*partition, partitions);
    return partition;
  }

  void require_partition(int partition, int partitions) const {
    if (partition >= 0 && partition < partitions) return;
    throw expr::ValueError(
        fmt::format("the partitioner chose partition {}, but {} has {}", partition, topic_, partitions));
  }

  // All of a key's windows go to one partition, as in Kafka Streams.
  void put_window_in_key(const Window& window, OutputRecord& out) {
    windowed_key_ = out.key.value_or("");
    if (!out.partition) out.partition = kafka::partition_for(windowed_key_, output_.partitions(index_));
    if (users_topic_->session_keys) append_big_endian(windowed_key_, window.end);
    append_big_endian(windowed_key_, window.start);
    out.key = windowed_key_;
  }

  void put_window_in_headers(const Window& window, OutputRecord& out) {
    headers_.clear();
    for (const HeaderView& header : out.headers) {
      if (header.name != kWindowStartHeader && header.name != kWindowEndHeader) headers_.push_back(header);
    }
    headers_.push_back({kWindowStartHeader, decimal(start_, window.start)});
    headers_.push_back({kWindowEndHeader, decimal(end_, window.end)});
    out.headers = headers_;
  }

  // The input's ids are not those of the bytes that are written, and a consumer would trust them over the prefix.
  void remove_schema_ids(OutputRecord& out) {
    other_headers_.clear();
    for (const HeaderView& header : out.headers) {
      const bool is_stale = (writes_key_id_ && serde::is_schema_id_header(header.name, /*of_key=*/true)) ||
                            (writes_value_id_ && serde::is_schema_id_header(header.name, /*of_key=*/false));
      if (!is_stale) other_headers_.push_back(header);
    }
    out.headers = other_headers_;
  }

  const steps::WriteTopic* users_topic_;  // Just one of the two is null.
  const steps::WriteRepartition* repartition_;
  std::string_view topic_;
  serde::FormatPtr key_format_;
  serde::FormatPtr value_format_;  // Null for a repartition topic.
  const Partitioner& partitioner_;
  bool drops_null_keys_;
  bool writes_origins_;
  bool names_origins_;
  bool multicasts_ = users_topic_ != nullptr && users_topic_->sink.multicaster;
  // It writes a user's topic, and chooses neither that nor the partition. Most sinks are so.
  bool is_plain_ = users_topic_ != nullptr && !users_topic_->sink.route && !partitioner_ && !multicasts_;
  std::unique_ptr<TopicRouter> router_;  // Null for a sink with a fixed topic.
  std::string formats_topic_;            // The routed topic that the formats are for.
  serde::KeyTypes key_types_{*key_format_};
  bool writes_key_id_ = users_topic_ != nullptr && key_format_->traits().needs_registry;
  bool writes_value_id_ = users_topic_ != nullptr && users_topic_->sink.value_format->traits().needs_registry;
  processors::Context& context_;
  Output& output_;
  std::size_t index_;
  OrderTimeOf order_time_;

  // Kept from record to record, so that writing allocates nothing.
  std::string key_;
  std::string value_;
  std::string windowed_key_;
  std::vector<HeaderView> own_headers_;
  std::vector<HeaderView> headers_;
  std::vector<HeaderView> other_headers_;
  Digits start_{};
  Digits end_{};
};

// For the repartition topic of a grouped table. A value must leave its group only if it has joined it. So whether the
// topic takes it must depend on that value alone, and not on the other value or on the headers or origin of its change.
class GroupWriter final : public processors::Processor {
 public:
  GroupWriter(const Node& node, processors::Context& context, Output& output, std::size_t index, OrderTimeOf order_time,
              const LogicalPlan& plan)
      : context_(context), sink_(node, context, output, index, std::move(order_time), plan) {}

  void process(const Record& change) override {
    if (change.value.is_null() || change.old_value.is_null()) return send_alone(change);
    if (was_sent(change)) return;
    try {
      send_alone(half_of(change, {}, change.old_value));
    } catch (const expr::ValueError& error) {
      context_.fail(change, error);
    }
    send_alone(half_of(change, change.value, {}));
  }

 private:
  static Record half_of(const Record& change, const Value& value, const Value& old_value) {
    Record half = change.with_value(value, old_value);
    half.row_id = change.row_id;
    return half;
  }

  bool was_sent(const Record& change) {
    try {
      sink_.process(change);
      return true;
    } catch (const expr::ValueError&) {
      return false;
    }
  }

  void send_alone(const Record& change) {
    if (change.headers == nullptr && change.origin == nullptr) return sink_.process(change);
    if (was_sent(change)) return;
    Record bare = change;
    bare.headers = nullptr;
    bare.origin = nullptr;
    sink_.process(bare);
  }

  processors::Context& context_;
  SinkWriter sink_;
};

}  // namespace

std::unique_ptr<processors::Processor> make_sink_writer(const Node& node, processors::Context& context, Output& output,
                                                        std::size_t index, OrderTimeOf order_time,
                                                        const LogicalPlan& plan) {
  const auto* repartition = node.as<steps::WriteRepartition>();
  if (repartition != nullptr && repartition->of_groups) {
    return std::make_unique<GroupWriter>(node, context, output, index, std::move(order_time), plan);
  }
  return std::make_unique<SinkWriter>(node, context, output, index, std::move(order_time), plan);
}

}  // namespace millrace::topology
