#include "worker/engine/processors/fill.h"

#include <fmt/format.h>

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

#include "common/base/log.h"
#include "worker/engine/processors/due_work.h"
#include "worker/engine/processors/entry_store.h"
#include "worker/serde/format.h"
#include "worker/state/schema/entry_id.h"

// The note's key is kNotePrefix, "fill " and the fill's name. Its value is kNotePrefix, a version, and then "d" for
// done, or "n" and the least key that has yet to be sent.
namespace millrace::processors {
namespace {

constexpr char kVersion = '1';
constexpr char kDone = 'd';
constexpr char kNext = 'n';
// A commit can come only between slices, so their rows must fit into the write buffer and the transaction.
constexpr std::size_t kMaxSliceBytes = std::size_t{256} << 10U;

std::string note_key(const Fill& fill) { return fmt::format("{}fill {}", state::kNotePrefix, fill.name); }

// Empty once all have been sent.
std::optional<std::string> next_key(EntryStore& store, const std::string& note) {
  const EntryItem* item = store.get(note);
  if (item == nullptr) return "";
  const std::string_view text = item->value.value.text().substr(state::kNotePrefix.size());
  if (text.size() < 2 || text[0] != kVersion) {
    throw serde::NewerFormat(
        fmt::format("a newer Millrace began to fill a store from store {}; run that one", store.definition().name));
  }
  return text[1] == kDone ? std::nullopt : std::optional(std::string(text.substr(2)));
}

// The keys of several stores, in order and each once.
class KeyScan {
 public:
  KeyScan(const std::vector<EntryStore>& stores, std::string_view from) {
    for (const EntryStore& store : stores) advance(heads_.emplace_back(Head{store.scan("", from), {}}));
  }

  std::optional<std::string> next() {
    std::optional<std::string> least;
    for (const Head& head : heads_) {
      if (head.key && (!least || *head.key < *least)) least = head.key;
    }
    for (Head& head : heads_) {
      if (least && head.key == least) advance(head);
    }
    return least;
  }

 private:
  struct Head {
    EntryScan scan;
    std::optional<std::string> key;
  };

  static void advance(Head& head) {
    const EntryItem* item = head.scan.next();
    while (item != nullptr && item->key.starts_with(state::kNotePrefix)) item = head.scan.next();
    head.key = item == nullptr ? std::nullopt : std::optional(std::string(item->key));
  }

  std::vector<Head> heads_;
};

// A later version may give the step a `ttl` or a `history` before the fill is done, so their work passes through.
class Filler final : public Processor, public DueWork {
 public:
  Filler(Context& context, std::unique_ptr<Processor> step, const Fill& fill, std::string next)
      : context_(context),
        step_(std::move(step)),
        note_(note_key(fill)),
        key_format_(fill.stores.front().key_format),
        next_(std::move(next)) {
    stores_.reserve(fill.stores.size());
    for (const StoreSpec& store : fill.stores) stores_.emplace_back(context, store);
    for (const TableView& table : fill.tables) {
      readers_.push_back(table(context));
      readers_.back()->report_failures(
          [this](const Record& row, const expr::ValueError& error) { context_.fail(row, error); });
    }
    log::info("filling a new store from the rows of store {}", fill.stores.front().definition.name);
    context.request_resume();
  }

  void process(const Record& record) override {
    if (has_row_of(record)) step_->process(record);
  }
  void process_on(Port port, const Record& record) override {
    if (has_row_of(record)) step_->process_on(port, record);
  }
  void flush() override { step_->flush(); }
  void advance_time(Millis stream_time) override { step_->advance_time(stream_time); }
  [[nodiscard]] bool awaits_time() const override { return step_->awaits_time(); }

  [[nodiscard]] Millis next_due() override { return due_work().next_due(); }
  void do_next() override { due_work().do_next(); }
  void reach(Millis time, bool by_record) override { due_work().reach(time, by_record); }

  void resume() override {
    step_->resume();
    if (!next_) return;
    // A change that is stored and not yet sent would otherwise come twice.
    context_.flush_task();
    // The rows were there before any record that is still to come.
    const OrderTime first(context_, 0);
    KeyScan keys(stores_, *next_);
    next_ = keys.next();
    for (std::size_t rows = 0, bytes = 0; next_ && rows < context_.slice_size() && bytes < kMaxSliceBytes; ++rows) {
      bytes += next_->size() + send(*next_);
      next_ = keys.next();
    }
    const std::string note =
        fmt::format("{}{}{}{}", state::kNotePrefix, kVersion, next_ ? kNext : kDone, next_.value_or(""));
    stores_.front().put(note_, {}, Value::bytes(note), 0);
    if (next_) {
      context_.request_resume();
    } else {
      log::info("has sent every row of store {} to the new store", stores_.front().definition().name);
    }
  }

 private:
  DueWork& due_work() { return dynamic_cast<DueWork&>(*step_); }

  // No input is read meanwhile, but a timer may change a row. One that is still to be sent will then be sent as it is.
  bool has_row_of(const Record& change) {
    return !next_ || change.key.is_null() || stores_.front().encode_key(change.key) < *next_;
  }

  // Returns the row's size.
  std::size_t send(const std::string& key) {
    Record record;
    try {
      record.key = serde::decode(*key_format_, std::string_view(key));
      for (Port port = 0; port < readers_.size() && record.value.is_null(); ++port) {
        Row row = readers_[port]->get(record);
        if (row.value.is_null()) continue;
        record.value = std::move(row.value);
        record.timestamp = row.timestamp;
        if (port == 0) {
          step_->process(record);
        } else {
          step_->process_on(port, record);
        }
      }
    } catch (const expr::ValueError& error) {
      context_.fail(record, error);
    }
    return record.value.memory_bytes();
  }

  Context& context_;
  std::unique_ptr<Processor> step_;
  std::string note_;
  serde::FormatPtr key_format_;
  std::vector<EntryStore> stores_;
  std::vector<std::unique_ptr<TableReader>> readers_;
  std::optional<std::string> next_;  // As `next_key`.
};

}  // namespace

std::unique_ptr<Processor> with_fill(Context& context, std::unique_ptr<Processor> step, const Fill& fill) {
  EntryStore first(context, fill.stores.front());
  std::optional<std::string> next = next_key(first, note_key(fill));
  if (!next) return step;
  return std::make_unique<Filler>(context, std::move(step), fill, *std::move(next));
}

}  // namespace millrace::processors
