#pragma once

#include <optional>
#include <string>
#include <vector>

#include "state-backup/repository.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/state/schema/store_definition.h"

// Which snapshots are worth a download, compared with the state that a worker has.
namespace millrace::runtime {

// What must be the same for a snapshot's store to be read as this one.
std::string definition_text(const state::StoreDefinition& store);

struct LoggedStore {
  std::string name;
  std::string definition;
  LogBounds log;
  std::int64_t local_offset = 0;  // Where a replay on the local state would start.
};

struct LocalFacts {
  std::vector<LoggedStore> stores;
  bool empty = false;

  [[nodiscard]] std::int64_t offsets_to_replay() const;
};

// Whether to look for a snapshot at all: the local state may be so nearly caught up that asking costs more.
bool may_gain_from_snapshot(const LocalFacts& local);

// Why this snapshot must not be used, or would not be quicker than the local state; or nothing. An empty disk takes any
// valid snapshot, which spares the broker too.
std::optional<std::string> why_pass_over(const backup::Manifest& snapshot, const LocalFacts& local, Millis now);

}  // namespace millrace::runtime
