#pragma once

#include <atomic>
#include <filesystem>
#include <future>
#include <optional>
#include <span>
#include <string>

#include "state-backup/repository.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/state/task_state.h"

namespace millrace::runtime {

// Whether the task stands where a rewind or a clone left it, and has a store without a changelog that lacks its seed.
bool needs_seed(const Seed& seed, const StartingPoint& start, std::span<const state::StoreDefinition> stores,
                const state::TaskState& state);

// Downloads a task's seed to `folder` on a thread of its own. Destroying it cancels that, and removes the folder.
class SeedFetch {
 public:
  SeedFetch(backup::Repository& repository, const std::string& task, std::string generation,
            std::filesystem::path folder);
  ~SeedFetch();
  SeedFetch(const SeedFetch&) = delete;
  SeedFetch& operator=(const SeedFetch&) = delete;

  [[nodiscard]] bool done() const;

  // Once it is done, and only once: fills the stores that lack their seed. Says why if they stay empty.
  std::optional<std::string> plant(std::span<const state::StoreDefinition> stores, state::TaskState& state);

 private:
  void download(backup::Repository& repository, const std::string& task) const;

  std::string generation_;
  std::filesystem::path folder_;
  std::atomic<bool> cancelled_ = false;
  std::future<void> download_;
};

}  // namespace millrace::runtime
