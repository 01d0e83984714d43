#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/joins.h"
#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/row_hash.h"
#include "worker/engine/processors/sliced.h"
#include "worker/engine/processors/support.h"

// Each left row subscribes to the right row that it names, and is answered at once and whenever that row changes. A
// subscription carries a hash of the left row, by which an answer that a later change has overtaken is known.
//
// An inner join leaves a subscription unanswered if there is no right row and the foreign key has not moved. So an
// overtaken answer may be the only word that a result has gone, and Resolver says when it still counts.
//
// A hash holds only while a row is computed the same way. A subscription therefore names the version of its hash, and
// the answers to one of another version are known by their foreign key instead, which may repeat a result.
//
// Subscriptions are stored under 's', the length of the foreign key, the foreign key, and the left key.
namespace millrace::processors {
namespace {

constexpr char kSubscriptions = 's';
// Raise it when a format or a function comes to give another value for the same input.
constexpr std::int64_t kHashVersion = 1;

// The numbers travel in topics.
enum class Request : std::uint8_t {
  kLeave = 0,
  kLeaveAndAnswerNull = 1,
  kSubscribeAndAnswer = 2,
  kSubscribeAndAnswerIfFound = 3,
};

enum SubscriptionPart : std::uint8_t { kRequest, kLeftKeyBytes, kLeftRow, kPartition, kSubscriptionParts };
enum AnswerPart : std::uint8_t { kHash, kRightValue, kAnswerParts };

// Null for no row.
Value hash_of(const Value& row, std::string& scratch) {
  return row.is_null() ? Value() : Value::unsigned_integer(hash_of_row(row, scratch));
}

bool has_hash(const Value& row, const Value& hash, std::string& scratch) {
  return hash_of(row, scratch) == hash ||
         (!row.is_null() && Value::unsigned_integer(hash_without_digits(row, scratch)) == hash);
}

// In place of a hash, so that it matches no row: the answer only says that a subscription has ended.
Value left_mark() { return Value::boolean(false); }

// A row's foreign key, with its bytes.
struct ForeignKey {
  Value value;
  std::string bytes;
  [[nodiscard]] bool exists() const { return !value.is_null(); }
};

ForeignKey foreign_key_of(const ForeignKeyJoin& join, const Record& row) {
  if (row.value.is_null()) return {};
  ForeignKey key{.value = join.foreign_key(row).owned()};
  std::string scratch;
  if (key.exists()) key.bytes = key_bytes(*join.subscriptions.key_format, key.value, scratch);
  return key;
}

// Nothing if it fails. `onError` takes the row once, when it subscribes, and it then counts as absent.
std::optional<ForeignKey> try_foreign_key_of(const ForeignKeyJoin& join, const Record& row) {
  try {
    return foreign_key_of(join, row);
  } catch (const expr::ValueError&) {
    return std::nullopt;
  }
}

class Subscriber final : public Processor {
 public:
  Subscriber(Context& context, ForeignKeyJoin join) : context_(context), join_(std::move(join)) {}

  void process(const Record& record) override {
    if (record.superseded || (record.value.is_null() && record.old_value.is_null())) return;
    const ForeignKey before = try_foreign_key_of(join_, record.with_value(record.old_value)).value_or(ForeignKey{});
    ForeignKey now;
    try {
      now = foreign_key_of(join_, record);
      if (join_.type == JoinType::kInner && !now.exists() && !record.value.is_null())
        context_.count_drop(Drop::kNullKey);
    } catch (const expr::ValueError& error) {
      // The left table has moved on, so an earlier result must go, also one whose tombstone this row has overtaken.
      context_.fail(record, error);
    }
    const bool moved = before.exists() && (!now.exists() || before.bytes != now.bytes);
    // The subscriber: its key and window, with the hash for a value.
    const Value row =
        pack_record({.key = record.key, .value = hash_of(record.value, scratch_), .window = record.window},
                    Value::integer(kHashVersion));

    if (join_.type == JoinType::kInner && !now.exists()) {
      if (moved) send(record, row, before.value, Request::kLeaveAndAnswerNull);
      return;
    }
    if (moved) send(record, row, before.value, Request::kLeave);
    const bool always_answered = moved || join_.type != JoinType::kInner;
    send(record, row, now.value, always_answered ? Request::kSubscribeAndAnswer : Request::kSubscribeAndAnswerIfFound);
  }

 private:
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
                      .headers = record.headers,
                      .origin = record.origin,
                      .only_deletes = record.only_deletes});
  }

  Context& context_;
  ForeignKeyJoin join_;
  std::string scratch_;
};

class Responder final : public SlicedProcessor {
 public:
  Responder(Context& context, const ForeignKeyJoin& join)
      : SlicedProcessor(context, join.subscriptions),
        right_(join.right(context)),
        is_inner_(join.type == JoinType::kInner) {}

  void process_on(Port port, const Record& right) override {
    if (!right.superseded) SlicedProcessor::process_on(port, right);
  }
  void advance_time(Millis /*stream_time*/) override {}

 private:
  bool work(Input input, const Record& record, Value& checkpoint) override {
    if (input == Input::kRight) return dropped_for_null_key(context(), record) || answer_all(record, checkpoint);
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
      if (request != Request::kLeave || is_inner_) right = right_->get({.key = record.key});
      name_prefix(record.key);
      key_ += parts[kLeftKeyBytes].text();
      store().put(key_, {}, store().storable(key_, leaves ? Value() : record.value), record.timestamp);
    }
    if (right.value.is_null() && (request == Request::kLeave || request == Request::kSubscribeAndAnswerIfFound)) return;
    answer(record.value,
           {.key = record.key,
            .value = leaves ? Value() : right.value,
            .timestamp = std::max(record.timestamp, right.timestamp),
            .headers = record.headers,
            .origin = record.origin,
            .only_deletes = record.only_deletes},
           request == Request::kLeave);
  }

  // The offset checkpoint is the key of the next subscription.
  bool answer_all(const Record& right, Value& checkpoint) {
    name_prefix(right.key);
    EntryScan subscriptions = store().scan(key_, checkpoint.is_null() ? key_ : checkpoint.text());
    while (const EntryItem* subscription = subscriptions.next()) {
      if (!take_turn()) {
        checkpoint = Value::bytes(subscription->key);
        return false;
      }
      answer(subscription->value.value, right);
    }
    return true;
  }

  // It goes to the partition that the left row came from, whatever partitioner put the row there. It names the foreign
  // key in its old value if an inner join has no right row, or if the hash is of another version.
  void answer(const Value& subscription, const Record& right, bool has_left = false) {
    const std::span<const Value> parts = unpack(subscription, kSubscriptionParts);
    const UnpackedRecord left(parts[kLeftRow]);
    const bool knows_hash = UnpackedRecord::extra_of(parts[kLeftRow]) == Value::integer(kHashVersion);
    const bool names_key = !right.key.is_null() && (!knows_hash || (is_inner_ && right.value.is_null()));
    context().forward({.key = left.record().key,
                       .value = pack({has_left ? left_mark() : left.record().value, right.value}),
                       .old_value = names_key ? Value::bytes(store().encode_key(right.key)) : Value(),
                       .timestamp = right.timestamp,
                       .headers = right.headers,
                       .window = left.record().window,
                       .partition = static_cast<int>(parts[kPartition].as_int()),
                       .origin = right.origin,
                       .only_deletes = right.only_deletes});
  }

  std::unique_ptr<TableReader> right_;
  bool is_inner_;
  std::string key_;
};

// Takes the answers that match the left row. In an inner join it also deletes a result in two cases, in both of which
// any result that the row has now is still to come:
//
// - The row's present foreign key says that it has no right row, or that the row has left it. Its answers are in order,
//   so a later subscription's is behind this one.
// - The row has lost its foreign key, and no answer has been taken since. The next may come from another partition, or
//   never.
class Resolver final : public Processor {
 public:
  Resolver(Context& context, ForeignKeyJoin join)
      : context_(context),
        join_(std::move(join)),
        left_(join_.left(context)),
        // Only a task that is never handed over, as in `millrace run`, works without slices.
        may_restart_(context.slice_size() != std::numeric_limits<std::size_t>::max()) {}

  void process(const Record& answer) override {
    const std::span<const Value> parts = unpack(answer.value, kAnswerParts);
    const Record row = answer.with_value(left_->get(answer).value);
    const Value& right = parts[kRightValue];
    const bool lacks_partner = join_.type == JoinType::kInner && right.is_null();
    if (has_hash(row.value, parts[kHash], scratch_) || (!lacks_partner && names_key_of(answer, row))) {
      Record result = row.with_value(has_result(row, right) ? join_.joiner(row, row.value, right) : Value());
      if (!result.value.is_null()) result.only_deletes = false;
      send(result);
    } else if (lacks_partner && still_deletes(answer, row)) {
      send(row.with_value({}));
    }
  }

  // A change of the left table.
  void process_on(Port /*port*/, const Record& change) override {
    if (change.superseded) return;
    const ForeignKey before = key_or_none(change.with_value(change.old_value));
    if (!before.exists()) return;
    const ForeignKey now = key_or_none(change);
    if (now.exists()) {
      if (now.bytes != before.bytes) remember(change, Hint::kMoved);
      return;
    }
    hints_.erase(name_of(change));
    Owed owed{pack_record(change.with_value({}), {}), context_.order_time()};
    context_.hold_bytes(sizeof(owed) + owed.tombstone.memory_bytes());
    owed_.insert_or_assign(std::string(name_of(change)), std::move(owed));
  }

  // What is owed is in no store, so it cannot wait for its answer beyond a commit.
  void flush() override {
    if (!may_restart_) return;
    for (const auto& [name, owed] : std::exchange(owed_, {})) {
      const UnpackedRecord tombstone(owed.tombstone);
      const OrderTime as_changed(context_, owed.order_time);
      context_.forward(tombstone.record());
      remember(tombstone.record(), Hint::kDeleted);
    }
  }

 private:
  struct Owed {
    Value tombstone;
    Millis order_time = 0;
  };
  // Forgetting one costs at most a tombstone that was not needed.
  enum class Hint : std::uint8_t {
    kDeleted,  // The row has had its tombstone ahead of the answer.
    kMoved,    // It came to its foreign key from another, so that subscription is answered in any case.
  };
  static constexpr std::size_t kMaxHintBytes = std::size_t{1024} * 1024;

  [[nodiscard]] bool has_result(const Record& row, const Value& right) const {
    if (row.value.is_null()) return false;
    return !right.is_null() || (join_.type != JoinType::kInner && try_foreign_key_of(join_, row));
  }

  bool still_deletes(const Record& answer, const Record& row) {
    if (unpack(answer.value, kAnswerParts)[kHash].is(expr::Kind::kBool)) {
      if (has_hint(row, Hint::kMoved)) return false;
    } else if (owed_.contains(name_of(row))) {
      return true;
    }
    return names_key_of(answer, row);
  }

  [[nodiscard]] bool names_key_of(const Record& answer, const Record& row) const {
    if (answer.old_value.is_null()) return false;
    const ForeignKey now = key_or_none(row);
    return now.exists() && answer.old_value.text() == now.bytes;
  }

  void send(const Record& result) {
    if (!owed_.empty()) owed_.erase(std::string(name_of(result)));
    if (has_hint(result, Hint::kDeleted)) {
      if (result.value.is_null()) return;
      hints_.erase(name_of(result));
    }
    context_.forward(result);
  }

  [[nodiscard]] ForeignKey key_or_none(const Record& row) const {
    return try_foreign_key_of(join_, row).value_or(ForeignKey{});
  }

  // Valid until the next call.
  std::string_view name_of(const Record& row) { return key_bytes(*join_.left_key_format, row.key, scratch_); }

  bool has_hint(const Record& row, Hint hint) {
    if (hints_.empty()) return false;
    const auto found = hints_.find(name_of(row));
    return found != hints_.end() && found->second == hint;
  }

  void remember(const Record& row, Hint hint) {
    if (hint_bytes_ > kMaxHintBytes) {
      hints_ = {};
      hint_bytes_ = 0;
    }
    const std::string_view name = name_of(row);
    hint_bytes_ += sizeof(std::pair<std::string, Hint>) + name.size();
    hints_[name] = hint;
  }

  Context& context_;
  ForeignKeyJoin join_;
  std::unique_ptr<TableReader> left_;
  bool may_restart_;
  std::map<std::string, Owed, std::less<>> owed_;  // In order, so that every run sends them alike.
  absl::flat_hash_map<std::string, Hint> hints_;
  std::size_t hint_bytes_ = 0;
  std::string scratch_;
};

}  // namespace

Factory foreign_key_subscribe(ForeignKeyJoin join) { return maker_of<Subscriber>(std::move(join)); }

Factory foreign_key_respond(ForeignKeyJoin join) { return maker_of<Responder>(std::move(join)); }

Factory foreign_key_resolve(ForeignKeyJoin join) { return maker_of<Resolver>(std::move(join)); }

}  // namespace millrace::processors
