#include "worker/engine/caller.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "common/base/secrets.h"
#include "common/base/text.h"
#include "worker/engine/processors/held_record.h"
#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/pieces.h"
#include "worker/engine/processors/sliced.h"

// A waiting record's key is 'q' and its position. Its value is the packed record, with its order time, its origin and
// the input that it stems from. Records that stem from one large input follow each other, and all but the first have a
// position in its place: the input is then under 'i' and that position, until the last of them has left.
namespace millrace::topology {
namespace {

using processors::HeldRecord;
using processors::UnpackedRecord;

constexpr char kQueue = 'q';
constexpr char kSharedInput = 'i';
constexpr std::size_t kMostCopiedInputBytes = 2048;
constexpr std::size_t kMaxTimeMarks = 1024;
constexpr std::size_t kBytesPerRequest = 512;  // What this and the service keep beside its text.

enum Note : std::uint8_t { kOrderTime, kOrigin, kInput, kNotes };

std::span<const Value> notes_of(const Value& packed) {
  return processors::unpack(UnpackedRecord::extra_of(packed), kNotes);
}

std::optional<std::int64_t> shared_input_at(const Value& packed) {
  const Value& note = notes_of(packed)[kInput];
  return note.is(expr::Kind::kInt) ? std::optional(note.as_int()) : std::nullopt;
}

std::optional<std::string> ordering_key(const Value& key) {
  if (key.is_null()) return std::nullopt;
  if (key.is(expr::Kind::kString)) return std::string(key.text());
  std::string bytes;
  serde::exact_format()->encode(processors::without_object(key), bytes);
  return bytes;
}

std::string refusal(const CallDefinition& call, const CallAnswer& answer) {
  const std::string said =
      fmt::format("{} {} was answered with", call.method, std::string_view(call.url).substr(0, call.url.find('?')));
  if (answer.too_large) return said + " more than 1 MiB; have the service send less";
  if (answer.status < 400) {
    return fmt::format("{} status {}, and redirects are not followed; give `url` the final address", said,
                       answer.status);
  }
  constexpr std::size_t kReadBytes = 1024;
  const std::string body = redact(std::string_view(answer.body).substr(0, kReadBytes));
  return fmt::format("{} status {}{}", said, answer.status, body.empty() ? "" : ": " + spec::excerpt(body));
}

}  // namespace

Caller::Caller(processors::Context& context, std::shared_ptr<const CallDefinition> call, const StoreSpec& store,
               std::unique_ptr<CallQueue> queue, Inputs inputs)
    : context_(context),
      call_(std::move(call)),
      store_(context, store),
      queue_(std::move(queue)),
      inputs_(std::move(inputs)),
      room_(queue_->room()) {
  restore();
  take_answers();
}

// The order times are not read back, which could take long. Until these records have left, the task's promise stays
// where it was committed.
void Caller::restore() {
  const std::string prefix(1, kQueue);
  processors::EntryScan forward = store_.scan(prefix, prefix);
  const processors::EntryItem* oldest = forward.next();
  if (oldest == nullptr) return;
  first_ = processors::queue_position(oldest->key);
  processors::EntryScan backward = store_.scan(prefix, prefix, state::Direction::kBackward);
  stored_end_ = end_ = processors::queue_position(backward.next()->key) + 1;
  mark_time(end_ - 1, processors::kNoTime);
}

bool Caller::has_room() const {
  return loaded_.empty() || (loaded_.size() < room_.records && loaded_bytes_ < room_.bytes);
}

void Caller::process(const Record& record) {
  const Millis time = inputs_.order_time ? inputs_.order_time(record) : context_.order_time();
  Value packed = processors::pack_record(
      record, processors::pack({Value::integer(time), processors::pack_origin(record), note_of_input()}));
  if (full()) {
    flush();
    write(kQueue, end_, packed);
    stored_end_ = end_ + 1;
  } else {
    ask(record, std::move(packed));
  }
  mark_time(end_++, time);
  if (end_ - first_ == 1 && (!loaded_.front().asked || queue_->ready())) context_.request_resume();
}

// A copy for each record would take the square of an input's size, where a flatMap takes it apart.
Value Caller::note_of_input() {
  const std::optional<InputId> input = inputs_.identify();
  if (std::exchange(last_input_, input) != input) {
    last_input_at_.reset();
    return inputs_.keep();
  }
  if (!last_input_at_) {
    Value kept = inputs_.keep();
    if (kept.memory_bytes() <= kMostCopiedInputBytes) return kept;
    write(kSharedInput, end_, kept);
    last_input_at_ = end_;
  }
  return Value::integer(*last_input_at_);
}

const Value& Caller::input_of(const Waiting& waiting) {
  return waiting.shared_input ? *waiting.shared_input : notes_of(waiting.packed)[kInput];
}

void Caller::ask(const Record& record, Value packed) {
  Waiting waiting{.bytes = packed.memory_bytes() + kBytesPerRequest};
  if (const std::optional<std::int64_t> at = shared_input_at(packed)) {
    const bool is_loaded = !loaded_.empty() && shared_input_at(loaded_.back().packed) == at;
    waiting.shared_input =
        is_loaded ? loaded_.back().shared_input : std::make_shared<const Value>(read(kSharedInput, *at));
    if (!is_loaded) waiting.bytes += waiting.shared_input->memory_bytes();
  }
  waiting.packed = std::move(packed);
  try {
    if (!record.only_deletes) {
      CallRequest request = call_->request(record);
      waiting.bytes += request.bytes() * (call_->cache_ms > 0 ? 2 : 1);
      queue_->push(std::move(request), ordering_key(record.key));
      waiting.asked = true;
    }
  } catch (const expr::ValueError& error) {
    waiting.fault = error.what();
  }
  loaded_bytes_ += waiting.bytes;
  loaded_.push_back(std::move(waiting));
}

void Caller::load_more() {
  while (loaded_end() != end_ && has_room()) {
    const Value packed = read(kQueue, loaded_end());
    const HeldRecord held(packed, notes_of(packed)[kOrigin]);
    ask(held.record(), packed);
  }
}

Value Caller::read(char kind, std::int64_t position) {
  const processors::EntryItem* item = store_.get(processors::queue_key(kind, position));
  if (item == nullptr) {
    throw std::runtime_error("store " + call_->name +
                             " lacks a waiting record, so its changelog has lost some; start over with "
                             "spec.reprocess or `millrace reset`");
  }
  return processors::joined_pieces(store_, Value(item->value.value));
}

void Caller::write(char kind, std::int64_t position, const Value& packed) {
  const std::string key = processors::queue_key(kind, position);
  store_.put(key, {}, processors::cut_to_fit(store_, key, packed, {}, 0), 0);
}

void Caller::erase(char kind, std::int64_t position) {
  const std::string key = processors::queue_key(kind, position);
  if (const processors::EntryItem* item = store_.get(key))
    processors::erase_pieces(store_, Value(item->value.value), 0);
  store_.put(key, {}, {}, 0);
}

void Caller::flush() {
  for (; stored_end_ < loaded_end(); ++stored_end_) {
    write(kQueue, stored_end_, loaded_[static_cast<std::size_t>(stored_end_ - first_)].packed);
  }
}

void Caller::mark_time(std::int64_t position, Millis time) {
  while (!marks_.empty() && marks_.back().time >= time) marks_.pop_back();
  if (marks_.size() < kMaxTimeMarks) marks_.push_back({.time = time});
  marks_.back().position = position;
}

std::optional<Millis> Caller::held_time() const {
  return marks_.empty() ? std::nullopt : std::optional(marks_.front().time);
}

void Caller::take_answers() {
  room_ = queue_->room();
  load_more();
  if (!loaded_.empty() && (!loaded_.front().asked || queue_->ready())) context_.request_resume();
}

void Caller::resume() {
  // An answer may be large, and the task looks at its buffers only between slices.
  std::size_t bytes = 0;
  for (std::size_t turns = context_.slice_size(); turns > 0 && !loaded_.empty() && bytes < kMaxAnswerBytes; --turns) {
    const std::shared_ptr<const CallAnswer> answer = loaded_.front().asked ? queue_->pop() : nullptr;
    if (loaded_.front().asked && !answer) break;
    bytes += loaded_.front().bytes + (answer ? answer->body.size() : 0);
    send(loaded_.front(), answer.get());
    forget_first();
  }
  take_answers();
}

void Caller::send(const Waiting& waiting, const CallAnswer* answer) {
  const std::span<const Value> notes = notes_of(waiting.packed);
  const HeldRecord held(waiting.packed, notes[kOrigin]);
  const Record& record = held.record();
  const processors::OrderTime place(context_, notes[kOrderTime].as_int());
  inputs_.with(input_of(waiting), [&] {
    Value value;
    try {
      if (answer == nullptr) throw expr::ValueError(waiting.fault);
      value = value_from(record, *answer);
    } catch (const expr::ValueError& error) {
      // As in the stateless steps, a delete goes on all the same.
      return record.value.is_null() ? context_.forward(record.as_bare_delete()) : context_.fail(record, error);
    }
    context_.forward(record.with_value(std::move(value)));
  });
}

Value Caller::value_from(const Record& record, const CallAnswer& answer) const {
  if (answer.too_large || kind_of_answer(call_->method, answer.status) == AnswerKind::kRefusal) {
    throw expr::ValueError(refusal(*call_, answer));
  }
  return call_->value(record, answer);
}

void Caller::forget_first() {
  if (first_ < stored_end_) erase(kQueue, first_);
  const std::optional<std::int64_t> input_at = shared_input_at(loaded_.front().packed);
  if (marks_.front().position == first_) marks_.pop_front();
  loaded_bytes_ -= loaded_.front().bytes;
  loaded_.pop_front();
  stored_end_ = std::max(stored_end_, ++first_);
  if (!input_at) return;
  if (loaded_.empty()) load_more();
  if (!loaded_.empty() && shared_input_at(loaded_.front().packed) == input_at) return;
  erase(kSharedInput, *input_at);
  if (last_input_at_ == input_at) last_input_at_.reset();
}

std::optional<Position> Caller::oldest_origin() const {
  if (loaded_.empty()) return std::nullopt;
  const Value& packed = loaded_.front().packed;
  const HeldRecord held(packed, notes_of(packed)[kOrigin]);
  std::optional<Position> origin;
  inputs_.with(input_of(loaded_.front()), [&] { origin = inputs_.blame(held.record()); });
  return origin;
}

void Caller::give_up_oldest() {
  if (!std::exchange(loaded_.front().asked, false)) return;
  queue_->give_up_oldest();
  loaded_.front().fault = "skipped on request";
}

CallStatistics Caller::statistics() const {
  CallStatistics statistics = queue_->statistics();
  statistics.waiting_records = static_cast<std::uint64_t>(end_ - first_);
  if (const std::optional<Position> at = statistics.outage.empty() ? std::nullopt : oldest_origin()) {
    statistics.outage += fmt::format("; the oldest record that waits is from topic {}, partition {}, offset {}",
                                     at->topic, at->partition, at->offset);
  }
  return statistics;
}

}  // namespace millrace::topology
