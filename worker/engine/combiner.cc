#include "worker/engine/combiner.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "worker/engine/processors/key_table.h"
#include "worker/engine/processors/support.h"

namespace millrace::topology {
namespace {

// A longer key might be too much for the topic, and that must show while it is known which input is to blame.
constexpr std::size_t kLongestKey = 256;
constexpr std::size_t kMostArrivals = 32;

class Combiner final : public processors::Processor {
 public:
  Combiner(const serde::Format& key_format, processors::Context& context, std::unique_ptr<Processor> sink)
      : key_format_(key_format), context_(context), sink_(std::move(sink)), tallies_(context) {}

  void process(const Record& record) override {
    if (record.key.is_null() || record.value.is_null() || record.only_deletes || record.timestamp < 0)
      return sink_->process(record);
    const std::string_view key = processors::key_bytes(key_format_, record.key, scratch_);
    if (key.size() > kLongestKey || !record.header_list().empty()) {
      // A count's result has the headers of its last record, so this one must not overtake.
      count_arrivals();
      if (Tally* const tally = tallies_.find(key)) send(*tally);
      return sink_->process(record);
    }
    arrival_bytes_ += key;
    arrivals_.push_back({record.key.owned(), record.timestamp, key.size()});
    if (arrivals_.size() == kMostArrivals) count_arrivals();
  }

  void flush() override {
    count_arrivals();
    for (auto& row : tallies_.rows()) send(row.value);
    tallies_.clear();
  }

 private:
  struct Tally {
    Value key;
    Millis latest = 0;
    std::int64_t records = 0;
  };
  using Tallies = processors::KeyTable<Tally>;
  // A record that is yet to be counted.
  struct Arrival {
    Value key;
    Millis timestamp = 0;
    std::size_t key_size = 0;
  };

  // A lookup mostly waits for memory, and several can do that at once.
  void count_arrivals() {
    keys_.clear();
    std::string_view bytes = arrival_bytes_;
    for (const Arrival& arrival : arrivals_) {
      tallies_.prefetch_index(keys_.emplace_back(bytes.substr(0, arrival.key_size)));
      bytes.remove_prefix(arrival.key_size);
    }
    for (const Tallies::Key& key : keys_) tallies_.prefetch_row(key);
    for (std::size_t index = 0; index < keys_.size(); ++index) count(keys_[index], arrivals_[index]);
    arrivals_.clear();
    arrival_bytes_.clear();
  }

  void count(const Tallies::Key& key, Arrival& arrival) {
    Tally* tally = tallies_.find(key);
    if (tally == nullptr) {
      tally = &tallies_.add(key);
      tally->key = std::move(arrival.key);
      context_.hold_bytes(tally->key.memory_bytes());
    }
    tally->latest = std::max(tally->latest, arrival.timestamp);
    if (++tally->records == UINT32_MAX) send(*tally);
  }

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
  Tallies tallies_;
  std::vector<Arrival> arrivals_;
  std::string arrival_bytes_;  // Their keys, end to end.
  std::vector<Tallies::Key> keys_;
  std::string scratch_;
};

}  // namespace

std::unique_ptr<processors::Processor> make_combiner(const serde::Format& key_format, processors::Context& context,
                                                     std::unique_ptr<processors::Processor> sink) {
  return std::make_unique<Combiner>(key_format, context, std::move(sink));
}

}  // namespace millrace::topology
