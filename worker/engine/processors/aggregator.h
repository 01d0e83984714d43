#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "worker/engine/processors/fields.h"

namespace millrace::processors {

class CollectedFields;

// What all aggregating processors share. A record's updates are first all computed on copies, and only then stored and
// sent on, so a function that fails leaves no trace.
class Aggregator : public Processor {
 public:
  // `opens` matters for sliding windows and sessions.
  Aggregator(Context& context, const Aggregate& aggregate, WindowKind opens = WindowKind::kHopping);

  void process(const Record& record) final;
  void flush() override;
  void advance_time(Millis stream_time) final;
  bool forget(std::string_view key, Millis time) final;

  // Null unless a field remembers many values.
  [[nodiscard]] CollectedFields* collected() const { return collected_.get(); }

 protected:
  struct Update {
    std::optional<EntrySlot> slot;
    std::optional<Window> window;
    CacheEntry entry;  // Empty erases.
    Millis timestamp = 0;
    // Kafka Streams reports what a new aggregate started from as its old value, and none for a session.
    std::optional<Value> reported_old;
  };

  // Stages the record's updates, and returns false if it came too late for any window.
  virtual bool aggregate(const Record& record, std::string_view key) = 0;
  // Called when none of the record's updates will be stored, before it goes to `onError`.
  virtual void refuse(const Record& /*record*/, std::string_view /*key*/) {}
  [[nodiscard]] virtual bool takes_tombstones() const { return true; }
  [[nodiscard]] virtual bool takes_changes() const { return false; }
  [[nodiscard]] virtual bool keeps_headers() const { return true; }

  // An update that would erase the entry. The reference is valid until the next call.
  Update& stage(std::string_view key, const std::optional<Window>& window, Millis timestamp);
  // Stages the stored aggregate, or a new one, with the record added.
  void stage_addition(const Record& record, std::string_view key);
  // The time by which windows close, counting the record.
  [[nodiscard]] Millis time_with(const Record& record) const { return std::max(stream_time_with(record), least_time_); }

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] EntryStore& store() { return store_; }
  [[nodiscard]] const Aggregation& aggregation() const { return *aggregation_; }
  [[nodiscard]] bool sends_old_values() const { return sends_old_values_; }

 private:
  struct HeldUpdate {
    EntrySlot slot;
    Value key;
    Value old_value;
    std::optional<Window> window;
    bool existed = false;
    Millis timestamp = 0;
    Millis order_time = 0;
    std::uint64_t last_change = 0;
    std::unique_ptr<OwnedHeaders> headers;
  };

  static void save(Update& update);
  [[nodiscard]] Millis stream_time_with(const Record& record) const {
    // An early record is judged by how far its own upstream task had got.
    return std::max({times_.observed, record.timestamp, std::min(times_.latest, order_time_)});
  }
  void take(const Record& record, std::string_view key);
  bool stage_updates(const Record& record, std::string_view key);
  bool stage_with_rows(const Record& record, std::string_view key);
  void save_and_send(const Record& record, std::string_view key, Update& update);
  void save_and_hold(const Record& record, Update& update);

  Context& context_;
  SavedTimes& times_;
  const Millis& order_time_;
  EntryStore store_;
  std::shared_ptr<CollectedFields> collected_;
  AggregationPtr aggregation_;
  bool sends_old_values_;
  bool merges_updates_;
  bool takes_early_records_;
  bool needs_true_old_values_;
  bool has_json_keys_;
  Millis grace_;
  // A longer grace must not open a window again, whose state may have expired. So `times_.waiting` keeps how far
  // windows have closed, and this is the time that would have closed them under the present grace.
  Millis least_time_;
  std::vector<Update> staged_;  // It only grows, so that its entries' memory is used again.
  std::size_t staged_count_ = 0;
  std::vector<HeldUpdate> held_;
  std::uint64_t changes_ = 0;
};

std::unique_ptr<Processor> make_session_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows);
std::unique_ptr<Processor> make_sliding_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows);

}  // namespace millrace::processors
