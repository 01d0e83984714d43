#pragma once

#include <deque>
#include <optional>
#include <set>

#include "tests/chaos/data/leader.h"

namespace millrace::chaos {

// A commit of which one partition has been aborted, because its marker was lost.
struct PartialCommit {
  enum class Part : std::uint8_t { kOffsets, kChangelog, kRepartition, kOutput };
  Part part = Part::kOffsets;
  bool has_task_without_state = false;           // One of its tasks wrote no changelog record.
  bool was_first = false;                        // Of one of its tasks.
  std::set<const fakes::StoredRecord*> records;  // Those that it had in the partition.
};

// Delays the broker's markers, and loses at most one in a run (KAFKA-20734). If the producer's next marker there does
// not end that transaction soon, this does what docs/troubleshooting.md says: it aborts it, once the worker is gone.
class Markers {
 public:
  Markers(World& world, std::deque<Host>& hosts, const Leader& leader);
  ~Markers() { world_.broker.hooks = {}; }
  Markers(const Markers&) = delete;
  Markers& operator=(const Markers&) = delete;

  // Call often.
  void abort_if_hanging();

  [[nodiscard]] const std::optional<PartialCommit>& partial_commit() const { return partial_commit_; }

 private:
  struct Lost {
    kafka::Partition partition;
    int producer = 0;
    Millis at = 0;
    PartialCommit commit;
  };

  std::optional<Millis> delay(const kafka::Partition& partition, const fakes::MemoryBroker::Contents& contents,
                              bool commit);
  [[nodiscard]] PartialCommit describe(const kafka::Partition& partition,
                                       const fakes::MemoryBroker::Contents& contents) const;
  void on_marker(const kafka::Partition& partition, int producer, bool commit);

  World& world_;
  std::deque<Host>& hosts_;
  const Leader& leader_;
  const Millis most_delay_ms_ = world_.one_of({0, 2, 20});
  bool has_lost_one_ = false;
  std::optional<Lost> hanging_;
  std::optional<PartialCommit> partial_commit_;
};

}  // namespace millrace::chaos
