#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "worker/engine/processors/fields.h"
#include "worker/engine/processors/held_updates.h"

namespace millrace::processors {

class CollectedFields;

// What all aggregating processors share. A function that fails leaves no trace: a record's updates are first all
// computed on copies, and only then stored and sent on. Only an addition that cannot fail is made in place.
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
  Update& stage(const EntrySlot& slot, const std::optional<Window>& window, Millis timestamp);
  Update& stage(std::string_view key, const std::optional<Window>& window, Millis timestamp) {
    return stage(store_.slot(key, window), window, timestamp);
  }
  // Stages the stored aggregate, or a new one, with the record added. `slot` is that of the record's window.
  void stage_addition(const Record& record, const EntrySlot& slot);
  // The same for a record that goes to no other entry, and so need not be staged if it can be added in place.
  void add_to_only(const Record& record, std::string_view key);
  // Stores and holds what is staged at once. Only where updates are merged, and once nothing can refuse the record.
  void hold_staged(const Record& record);

  // The time by which windows close, counting the record in hand.
  [[nodiscard]] Millis closing_time() const { return closing_time_; }
  [[nodiscard]] Millis grace() const { return grace_; }
  // Whether a change may reach the store as late as `flush`: updates are merged, and no other step would miss it.
  [[nodiscard]] bool may_defer() const { return may_defer_; }

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] EntryStore& store() { return store_; }
  [[nodiscard]] const Aggregation& aggregation() const { return *aggregation_; }
  // Null if the aggregation has none, or updates are not merged.
  [[nodiscard]] InPlaceAdder* adder() const { return adder_.get(); }
  [[nodiscard]] HeldUpdates& held() { return held_; }
  [[nodiscard]] bool sends_old_values() const { return sends_old_values_; }

 private:
  [[nodiscard]] std::span<Update> staged() { return {staged_.data(), staged_count_}; }
  void take(const Record& record, std::string_view key);
  bool stage_updates(const Record& record, std::string_view key);
  // Empty if the record cannot be taken yet.
  std::optional<bool> stage_with_rows(const Record& record, std::string_view key);
  void save_and_send(const Record& record, std::string_view key, Update& update);

  Context& context_;
  SavedTimes& times_;
  const Millis& order_time_;
  EntryStore store_;
  std::shared_ptr<CollectedFields> collected_;
  AggregationPtr aggregation_;
  bool sends_old_values_;
  bool merges_updates_;
  bool may_defer_;
  bool is_timed_;
  bool takes_early_records_;
  bool needs_true_old_values_;
  bool has_json_keys_;
  std::unique_ptr<InPlaceAdder> adder_;
  Millis grace_;
  // A longer grace must not open a window again, whose state may have expired. So `times_.waiting` keeps how far
  // windows had closed at the last flush, and this is the time that would have closed them under the present grace.
  Millis least_time_;
  Millis closing_time_ = kNoTime;
  std::vector<Update> staged_;  // It only grows, so that its entries' memory is used again.
  std::size_t staged_count_ = 0;
  HeldUpdates held_;
};

std::unique_ptr<Processor> make_hopping_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows);
std::unique_ptr<Processor> make_session_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows);
std::unique_ptr<Processor> make_sliding_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows);

}  // namespace millrace::processors
