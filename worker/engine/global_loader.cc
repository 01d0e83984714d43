#include "worker/engine/global_loader.h"

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "common/base/log.h"
#include "worker/engine/failures.h"
#include "worker/engine/probes.h"
#include "worker/engine/processors/support.h"
#include "worker/engine/source_reader.h"
#include "worker/engine/step_probe.h"
#include "worker/serde/keys.h"

namespace millrace::topology {
namespace {

// About 3 MiB.
constexpr std::size_t kMaxTrackedKeys = 100'000;

class GlobalLoader final : public GlobalTableLoader {
 public:
  GlobalLoader(const GlobalSource& global, const StoreSpec& store, const ErrorPolicy& policy, Probes* probes,
               std::size_t step)
      : node_{.at = global.at, .step = steps::ReadTopics{.source = global.source, .of_table = true, .validates = true}},
        source_(global.source),
        reader_(node_),
        store_(store),
        policy_(policy),
        probes_(probes),
        step_(step) {}

  std::optional<state::ChangelogRecord> convert(int partition, const InputRecord& input) override {
    const auto row = probe_.measure(probe_.records, [&] { return row_of(partition, input); });
    probe_.out += row ? 1 : 0;
    return row;
  }

  void follow_probes() override {
    if (probes_ == nullptr) return;
    probe_.report(drops_, /*is_sink=*/false);
    probe_.set_tapped(probes_->taps.any() && probes_->taps.tapped_steps().contains(step_), /*feeds_tap=*/false);
    skips_ = probes_->skips.get();
    if (skips_->empty()) skips_.reset();
  }

 private:
  std::optional<state::ChangelogRecord> row_of(int partition, const InputRecord& input) {
    const Position position{source_.topics.front(), partition, input.offset};
    if (skips_ && skips_->contains({source_.topics.front(), partition, input.offset})) {
      drops_.count_requested(position);
      return std::nullopt;
    }
    if (!input.key) {
      drops_.count(processors::Drop::kNullKey, position);
      return std::nullopt;
    }
    try {
      InputHeaders headers(input.headers);
      const RecordOrigin origin{.partition = partition, .offset = input.offset, .topic_name = source_.topics.front()};
      Record record{.headers = headers.if_any(), .origin = &origin};
      reader_.read(input, wall_clock_ms(), record);
      const std::string_view key = stored_key(*input.key, record.key);
      if (respells_keys_ && is_outdated(key, partition, record.timestamp)) return std::nullopt;
      if (probe_.watched) {
        const StepProbe::Pause pause(probe_);
        probe_.offer(record);
      }
      if (source_.keep_of_row && !record.value.is_null()) record.value = source_.keep_of_row(record).owned();
      if (record.value.is_null()) return state::ChangelogRecord{key, std::nullopt, record.timestamp};
      if (!source_.envelope && !source_.keep_of_row && store_.value_format == source_.value_format) {
        return state::ChangelogRecord{key, input.value, record.timestamp};
      }
      encoded_.clear();
      store_.value_format->encode(record.value, encoded_);
      return state::ChangelogRecord{key, encoded_, record.timestamp};
    } catch (const expr::ValueError& error) {
      const Failure failure{Stage::kDecode, &node_.at, error.what(), position, input.key, input.value};
      // Every worker reads this record at every start, and outside any transaction, so it cannot be a dead letter.
      apply_policy(failure);
      drops_.count(ErrorAction::kSkip);
      if (!std::exchange(warned_, true)) log::warn("left out of a global table: {}", describe_failure(failure));
      return std::nullopt;
    }
  }

  void apply_policy(const Failure& failure) {
    try {
      decide(policy_, failure, probes_ != nullptr ? failure.position : std::nullopt);
    } catch (const RecordFailure&) {
      if (probes_ != nullptr) probes_->note_failure(*failure.position);
      throw;
    }
  }

  struct LastChange {
    Millis timestamp = 0;
    int partition = 0;
  };

  // Two spellings of one key may lie in two partitions, which are read in any order.
  bool is_outdated(std::string_view key, int partition, Millis timestamp) {
    const std::uint64_t hash = processors::stable_hash(key);
    const auto last = last_changes_.find(hash);
    if (last == last_changes_.end()) {
      if (last_changes_.size() < kMaxTrackedKeys) last_changes_[hash] = {timestamp, partition};
      return false;
    }
    if (last->second.partition != partition && last->second.timestamp > timestamp) return true;
    last->second = {timestamp, partition};
    return false;
  }

  std::string_view stored_key(std::string_view arrived, const Value& key) {
    if (!respells_keys_) return arrived;
    key_.clear();
    store_.key_format->encode(key, key_);
    return key_;
  }

  Node node_;
  const Source& source_;
  SourceReader reader_;
  const StoreSpec& store_;
  const ErrorPolicy& policy_;
  Probes* probes_;
  std::size_t step_;
  StepProbe probe_{probes_, step_};
  DropCounter drops_{node_.at, probes_ != nullptr};
  std::shared_ptr<const Skips> skips_;  // Null for none.
  bool respells_keys_ = source_.envelope || serde::has_many_spellings(*source_.key_format);
  absl::flat_hash_map<std::uint64_t, LastChange> last_changes_;  // By the hash of the key.
  std::string key_;
  std::string encoded_;
  bool warned_ = false;
};

}  // namespace

std::unique_ptr<GlobalTableLoader> make_global_loader(const LogicalPlan& plan, std::size_t index, Probes* probes) {
  const GlobalSource& global = plan.globals.at(index);
  return std::make_unique<GlobalLoader>(global, plan.stores.at(global.store), plan.options.on_error, probes,
                                        plan.nodes.size() + index);
}

}  // namespace millrace::topology
