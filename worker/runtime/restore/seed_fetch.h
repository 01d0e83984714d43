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

// Whether a store that has a seed is without it.
bool lacks_seed(const Seed& seed, std::span<const state::StoreDefinition> stores, const state::TaskState& state);

// Downloads a task's seed to `folder` on a thread of its own. Destroying it cancels that, and removes the folder.
class SeedFetch {
 public:
  SeedFetch(backup::Repository& repository, Seed seed, std::filesystem::path folder);
  ~SeedFetch();
  SeedFetch(const SeedFetch&) = delete;
  SeedFetch& operator=(const SeedFetch&) = delete;

  [[nodiscard]] bool done() const;

  // Once it is done, and only once: fills the stores that lack their seed. Says why if they stay empty.
  std::optional<std::string> plant(std::span<const state::StoreDefinition> stores, state::TaskState& state);

 private:
  void download(backup::Repository& repository, const std::string& task) const;

  Seed seed_;
  std::filesystem::path folder_;
  std::atomic<bool> cancelled_ = false;
  std::future<void> download_;
};

}  // namespace millrace::runtime
