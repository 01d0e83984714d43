#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "worker/runtime/commit/commit_stamp.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/restore/restore_rules.h"

// Whether a restored task's state is whole, and of the same commit as its offsets. A broker can lose a commit's marker
// in some partitions, and the next abort then discards that commit there alone (KAFKA-20734).
namespace millrace::runtime {

// Where one input was left.
struct Resumption {
  std::int64_t offset = 0;
  std::string progress;      // With its stamp, if it has one. Empty if another program committed the offset.
  bool set_by_hand = false;  // It has no metadata at all, as after `kafka-consumer-groups --reset-offsets`.
};
using Resumptions = std::map<std::string, Resumption>;  // By topic.

class ChangelogCut : public Fatal {
 public:
  ChangelogCut(std::string topic, const std::string& message)
      : Fatal("ChangelogCut", message), topic_(std::move(topic)) {}
  [[nodiscard]] const std::string& topic() const { return topic_; }

 private:
  std::string topic_;
};

// Whether a key-value store's copy began after a cut, as far as its last header tells.
bool began_after_cut(const ChangelogFacts& changelog);

// Moves inputs on to the commit that the state is of, where the group has lost that commit. Says whether it did. An
// offset that was set by hand to that commit's gets its progress back.
bool catch_up_with_state(Resumptions& inputs, std::span<const ChangelogFacts> changelogs);

// Throws Fatal for a store that lacks the start of its changelog, or a commit that `inputs` have; unless an offset was
// set by hand, which is how users accept that. Returns the stamp that the task's next commit follows.
CommitStamp check_state(const Resumptions& inputs, std::span<const ChangelogFacts> changelogs, Millis now);

}  // namespace millrace::runtime
