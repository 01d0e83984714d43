#pragma once

#include <atomic>
#include <filesystem>
#include <thread>

#include "common/base/wakeup.h"
#include "worker/runtime/config/status.h"
#include "worker/runtime/restore/snapshot_choice.h"

namespace millrace::runtime {

// Downloads a task's newest usable snapshot, on a thread of its own. Whatever goes wrong costs only time: it tries
// older ones, and gives up when replaying the changelog would have been quicker.
class SnapshotFetch {
 public:
  struct Outcome {
    std::string snapshot;            // The id of the one that is now in the folder; empty if there is none.
    std::vector<std::string> notes;  // What was passed over, and why.
  };

  SnapshotFetch(backup::Repository& repository, std::string task, LocalFacts local, std::filesystem::path folder,
                Wakeup& wakeup);
  ~SnapshotFetch();  // Cancels, and removes the folder unless it has been moved away.
  SnapshotFetch(const SnapshotFetch&) = delete;
  SnapshotFetch& operator=(const SnapshotFetch&) = delete;

  // Null until it has ended, which signals the wakeup.
  [[nodiscard]] const Outcome* outcome() const { return done_ ? &outcome_ : nullptr; }

  // Empty until it has chosen a snapshot.
  [[nodiscard]] std::optional<DownloadProgress> progress() const;

 private:
  void fetch();
  [[nodiscard]] backup::Cancelled within(Millis duration_ms) const;

  backup::Repository& repository_;
  std::string task_;
  LocalFacts local_;
  std::filesystem::path folder_;
  Outcome outcome_;
  std::atomic<std::uint64_t> total_bytes_ = 0;  // Of the snapshot that it is downloading.
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace millrace::runtime
