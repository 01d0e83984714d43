#include "worker/engine/processors/sliced.h"

#include <algorithm>

#include "worker/engine/processors/held_record.h"

namespace millrace::processors {
namespace {

constexpr char kBacklog = 'b';

}  // namespace

std::string queue_key(char queue, std::int64_t position) {
  std::string key(1, queue);
  append_big_endian(key, position);
  return key;
}

SlicedProcessor::SlicedProcessor(Context& context, const StoreSpec& store, Origins origins)
    : context_(context),
      store_(context, store),
      slice_size_(std::max<std::size_t>(1, context.slice_size())),
      keeps_origins_(origins == Origins::kKept) {
  const std::string backlog(1, kBacklog);
  EntryScan forward = store_.scan(backlog, backlog);
  const EntryItem* first = forward.next();
  if (first == nullptr) return;
  first_ = queue_position(first->key);
  EntryScan backward = store_.scan(backlog, backlog, state::Direction::kBackward);
  end_ = queue_position(backward.next()->key) + 1;
  context.request_resume();
}

void SlicedProcessor::accept(Input input, const Record& record) {
  if (end_ - first_ == 1 && overtake(input, record)) return keep_pace();
  Value checkpoint;
  const bool idle = first_ == end_;
  turns_ = slice_size_;
  if (idle && work(input, record, checkpoint)) return;
  if (keep(end_, input, record, checkpoint)) {
    ++end_;
    if (idle) context_.request_resume();
    return;
  }
  while (first_ != end_) context_.send_held([this] { resume(); });
  finish(input, record, checkpoint);
}

// A parent's flush sends a whole commit's updates with no `resume` between them. Work that keeps pace with those is
// done before the commit, which spares it the changelog, and takes memory only in proportion to theirs.
void SlicedProcessor::keep_pace() {
  constexpr std::size_t kTurnsPerInput = 2;
  if (++overtakers_ * kTurnsPerInput < slice_size_) return;
  overtakers_ = 0;
  context_.send_held([this] { resume(); });
}

bool SlicedProcessor::keep(std::int64_t position, Input input, const Record& record, const Value& checkpoint) {
  const Value kind = Value::integer(static_cast<std::int64_t>(input));
  const Value progress = keeps_origins_ ? pack({kind, checkpoint, pack_origin(record)}) : pack({kind, checkpoint});
  const std::string key = queue_key(kBacklog, position);
  Value packed = pack_record(record, progress);
  if (!store_.fits(key, packed)) return false;
  store_.put(key, {}, std::move(packed), 0);
  return true;
}

void SlicedProcessor::finish(Input input, const Record& record, Value& checkpoint) {
  do {
    turns_ = slice_size_;
  } while (!work(input, record, checkpoint));
}

void SlicedProcessor::resume() {
  turns_ = slice_size_;
  while (first_ != end_ && work_on_first()) {
    store_.put(queue_key(kBacklog, first_++), {}, {}, 0);
    if (!take_turn()) break;
  }
  if (first_ != end_) context_.request_resume();
}

bool SlicedProcessor::work_on_first() {
  const Value packed = store_.slot(queue_key(kBacklog, first_)).value().value;
  const std::span<const Value> progress = unpack(UnpackedRecord::extra_of(packed), keeps_origins_ ? 3 : 2);
  const Value origin = keeps_origins_ ? progress[2] : Value();
  const HeldRecord kept(packed, origin);
  const auto input = static_cast<Input>(progress[0].as_int());
  Value checkpoint = progress[1];
  try {
    if (work(input, kept.record(), checkpoint)) return true;
    if (keep(first_, input, kept.record(), checkpoint)) return false;
    finish(input, kept.record(), checkpoint);
  } catch (const expr::ValueError& error) {
    context_.fail(kept.record(), error);
  }
  return true;
}

}  // namespace millrace::processors
