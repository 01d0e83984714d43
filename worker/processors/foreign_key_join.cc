#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "worker/processors/aggregation.h"
#include "worker/processors/joins.h"
#include "worker/processors/packing.h"
#include "worker/processors/sliced.h"
#include "worker/processors/support.h"

// Each left row subscribes to the right row that it names, and is answered at once and whenever that row changes. A
// subscription carries a hash of the left row, by which an answer that a later change has overtaken is known.
//
// Subscriptions are stored under 's', the length of the foreign key, the foreign key, and the left key.
namespace millrace::processors {
namespace {

constexpr char kSubscriptions = 's';

// The numbers travel in topics.
enum class Request : std::uint8_t {
  kLeave = 0,
  kLeaveAndAnswerNull = 1,
  kSubscribeAndAnswer = 2,
  kSubscribeAndAnswerIfFound = 3,
};

enum SubscriptionPart : std::uint8_t { kRequest, kLeftKeyBytes, kLeftRow, kPartition, kSubscriptionParts };
enum AnswerPart : std::uint8_t { kHash, kRightValue, kAnswerParts };

// FNV-1a, which every version and machine computes alike. Null for no row.
Value hash_of(const Value& row, std::string& scratch) {
  const NullableBytes bytes = serde::encode(*serde::exact_format(), row, scratch);
  if (!bytes) return {};
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : *bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return Value::unsigned_integer(hash);
}

class Subscriber final : public Processor {
 public:
  Subscriber(Context& context, ForeignKeyJoin join) : context_(context), join_(std::move(join)) {}

  void process(const Record& record) override {
    if (record.value.is_null() && record.old_value.is_null()) return;
    const Value now = foreign_key(record, new_key_);
    const Value before = null_on_failure([&] { return foreign_key(record.with_value(record.old_value), old_key_); });
    const bool moved = !before.is_null() && (now.is_null() || old_key_ != new_key_);
    // The subscriber: its key and window, with the hash for a value.
    const Value row =
        pack_record({.key = record.key, .value = hash_of(record.value, scratch_), .window = record.window}, {});

    if (join_.type == JoinType::kInner && now.is_null()) {
      if (!record.value.is_null()) context_.count_drop(Drop::kNullKey);
      if (moved) send(record, row, before, Request::kLeaveAndAnswerNull);
      return;
    }
    if (moved) send(record, row, before, Request::kLeave);
    const bool always_answered = moved || join_.type != JoinType::kInner;
    send(record, row, now, always_answered ? Request::kSubscribeAndAnswer : Request::kSubscribeAndAnswerIfFound);
  }

 private:
  Value foreign_key(const Record& row, std::string& bytes) {
    if (row.value.is_null()) return {};
    Value key = join_.foreign_key(row).owned();
    if (!key.is_null()) bytes = key_bytes(*join_.subscriptions.key_format, key, scratch_);
    return key;
  }

  void send(const Record& record, const Value& row, const Value& foreign_key, Request request) {
    std::string left_key(key_bytes(*join_.left_key_format, record.key, scratch_));
    if (record.window) {
      append_big_endian(left_key, record.window->end);
      append_big_endian(left_key, record.window->start);
    }
    context_.forward({.key = foreign_key,
                      .value = pack({Value::integer(static_cast<std::int64_t>(request)),
                                     Value::borrowed_bytes(left_key), row, Value::integer(context_.partition())}),
                      .timestamp = record.timestamp,
                      .headers = record.headers});
  }

  Context& context_;
  ForeignKeyJoin join_;
  std::string old_key_;
  std::string new_key_;
  std::string scratch_;
};

class Responder final : public SlicedProcessor {
 public:
  Responder(Context& context, const ForeignKeyJoin& join)
      : SlicedProcessor(context, join.subscriptions), right_(join.right(context)) {}

  void advance_time(Millis /*stream_time*/) override {}

 private:
  bool work(Input input, const Record& record, Value& bookmark) override {
    if (input == Input::kRight) return dropped_for_null_key(context(), record) || answer_all(record, bookmark);
    take_subscription(record);
    return true;
  }

  void name_prefix(const Value& foreign_key) {
    const std::string_view bytes = store().encode_key(foreign_key);
    key_.assign(1, kSubscriptions);
    append_big_endian(key_, static_cast<std::int32_t>(bytes.size()));
    key_ += bytes;
  }

  void take_subscription(const Record& record) {
    const std::span<const Value> parts = unpack(record.value, kSubscriptionParts);
    const auto request = static_cast<Request>(parts[kRequest].as_int());
    const bool leaves = request == Request::kLeave || request == Request::kLeaveAndAnswerNull;
    Row right;
    if (!record.key.is_null()) {
      if (request != Request::kLeave) right = right_->get({.key = record.key});
      name_prefix(record.key);
      key_ += parts[kLeftKeyBytes].text();
      store().put(key_, {}, store().storable(key_, leaves ? Value() : record.value), record.timestamp);
    }
    if (request == Request::kLeave || (request == Request::kSubscribeAndAnswerIfFound && right.value.is_null())) return;
    answer(record.value, {.value = leaves ? Value() : right.value,
                          .timestamp = std::max(record.timestamp, right.timestamp),
                          .headers = record.headers});
  }

  // The bookmark is the key of the next subscription.
  bool answer_all(const Record& right, Value& bookmark) {
    name_prefix(right.key);
    CellScan subscriptions = store().scan(key_, bookmark.is_null() ? key_ : bookmark.text());
    while (const CellItem* subscription = subscriptions.next()) {
      if (!take_turn()) {
        bookmark = Value::bytes(subscription->key);
        return false;
      }
      answer(subscription->value.value, right);
    }
    return true;
  }

  // It goes to the partition that the left row came from, whatever partitioner put the row there.
  void answer(const Value& subscription, const Record& right) {
    const std::span<const Value> parts = unpack(subscription, kSubscriptionParts);
    const UnpackedRecord left(parts[kLeftRow]);
    context().forward({.key = left.record().key,
                       .value = pack({left.record().value, right.value}),
                       .timestamp = right.timestamp,
                       .headers = right.headers,
                       .window = left.record().window,
                       .partition = static_cast<int>(parts[kPartition].as_int())});
  }

  std::unique_ptr<TableReader> right_;
  std::string key_;
};

class Resolver final : public Processor {
 public:
  Resolver(Context& context, ForeignKeyJoin join)
      : context_(context), join_(std::move(join)), left_(join_.left(context)) {}

  void process(const Record& record) override {
    const std::span<const Value> parts = unpack(record.value, kAnswerParts);
    const Value left = left_->get(record).value;
    if (hash_of(left, scratch_) != parts[kHash]) return;
    const Value& right = parts[kRightValue];
    const bool has_result = !left.is_null() && (join_.type != JoinType::kInner || !right.is_null());
    context_.forward(record.with_value(has_result ? join_.joiner(record.with_value(left), left, right) : Value()));
  }

 private:
  Context& context_;
  ForeignKeyJoin join_;
  std::unique_ptr<TableReader> left_;
  std::string scratch_;
};

}  // namespace

StoreSpec subscription_store(std::string name, serde::FormatPtr right_key_format) {
  return buffer_store(std::move(name), std::move(right_key_format));
}

Step foreign_key_subscribe(ForeignKeyJoin join) {
  return {.make = maker_of<Subscriber>(std::move(join)), .needs_every_update = true};
}

Step foreign_key_respond(ForeignKeyJoin join) {
  return {.make = maker_of<Responder>(std::move(join)), .needs_every_update = true};
}

Step foreign_key_resolve(ForeignKeyJoin join) { return {.make = maker_of<Resolver>(std::move(join))}; }

}  // namespace millrace::processors
