#include "worker/engine/combiner.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "worker/engine/processors/key_table.h"
#include "worker/engine/processors/support.h"

namespace millrace::topology {
namespace {

// A longer key might be too much for the topic, and that must show while it is known which input is to blame.
constexpr std::size_t kLongestKey = 256;

class Combiner final : public processors::Processor {
 public:
  Combiner(const serde::Format& key_format, processors::Context& context, std::unique_ptr<Processor> sink)
      : key_format_(key_format), context_(context), sink_(std::move(sink)), tallies_(context) {}

  void process(const Record& record) override {
    if (record.key.is_null() || record.value.is_null() || record.only_deletes || record.timestamp < 0)
      return sink_->process(record);
    const std::string_view key = processors::key_bytes(key_format_, record.key, scratch_);
    Tally* tally = tallies_.find(key);
    if (key.size() > kLongestKey || !record.header_list().empty()) {
      // A count's result has the headers of its last record, so this one must not overtake.
      if (tally != nullptr) send(*tally);
      return sink_->process(record);
    }
    if (tally == nullptr) {
      tally = &tallies_.add(key);
      tally->key = record.key.owned();
      context_.hold_bytes(tally->key.memory_bytes());
    }
    tally->latest = std::max(tally->latest, record.timestamp);
    if (++tally->records == UINT32_MAX) send(*tally);
  }

  void flush() override {
    for (auto& row : tallies_.rows()) send(row.value);
    tallies_.clear();
  }

 private:
  struct Tally {
    Value key;
    Millis latest = 0;
    std::int64_t records = 0;
  };

  void send(Tally& tally) {
    if (tally.records == 0) return;
    Record combined;
    combined.key = tally.key;
    combined.value = Value::boolean(true);
    combined.timestamp = tally.latest;
    combined.copies = std::exchange(tally.records, 0);
    try {
      sink_->process(combined);
    } catch (const expr::ValueError& error) {
      context_.send_held([&] { context_.fail(combined, error); });
    }
  }

  const serde::Format& key_format_;
  processors::Context& context_;
  std::unique_ptr<Processor> sink_;
  processors::KeyTable<Tally> tallies_;
  std::string scratch_;
};

}  // namespace

std::unique_ptr<processors::Processor> make_combiner(const serde::Format& key_format, processors::Context& context,
                                                     std::unique_ptr<processors::Processor> sink) {
  return std::make_unique<Combiner>(key_format, context, std::move(sink));
}

}  // namespace millrace::topology
