#include "worker/runtime/restore/snapshot_fetch.h"

#include <fmt/format.h>

#include "worker/assignment/snapshot_duty.h"

namespace millrace::runtime {
namespace {

constexpr Millis kListingMs = 10'000;
constexpr Millis kLeastDownloadMs = 15'000;
// Tasks download side by side, and would replay side by side too.
constexpr Millis kReplaysWorthWaiting = 8;
constexpr std::size_t kMostNotes = 8;

}  // namespace

SnapshotFetch::SnapshotFetch(backup::Repository& repository, std::string task, LocalFacts local,
                             std::filesystem::path folder, Wakeup& wakeup)
    : repository_(repository),
      task_(std::move(task)),
      local_(std::move(local)),
      folder_(std::move(folder)),
      thread_([this, &wakeup] {
        try {
          fetch();
        } catch (const std::exception& error) {
          outcome_.notes.push_back(fmt::format("snapshots could not be read: {}", error.what()));
        }
        if (outcome_.notes.size() > kMostNotes) outcome_.notes.resize(kMostNotes);
        done_ = true;
        wakeup.signal();
      }) {}

SnapshotFetch::~SnapshotFetch() {
  cancelled_ = true;
  thread_.join();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::optional<DownloadProgress> SnapshotFetch::progress() const {
  DownloadProgress progress{.total_bytes = total_bytes_};
  if (progress.total_bytes == 0) return std::nullopt;
  // Each file grows as it arrives. The download may remove any of them meanwhile.
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder_, error), end; !error && file != end; file.increment(error)) {
    std::error_code gone;
    if (const std::uintmax_t bytes = file->file_size(gone); !gone) progress.bytes += bytes;
  }
  return progress;
}

backup::Cancelled SnapshotFetch::within(Millis duration_ms) const {
  return [this, deadline = steady_clock_ms() + duration_ms] { return cancelled_ || steady_clock_ms() > deadline; };
}

void SnapshotFetch::fetch() {
  const backup::Listing listing = repository_.list(task_, within(kListingMs));
  for (const std::string& why : listing.unreadable) outcome_.notes.push_back("passed over a snapshot: " + why);
  if (listing.snapshots.empty()) outcome_.notes.emplace_back("there is no snapshot");

  const Millis allowed =
      kLeastDownloadMs + kReplaysWorthWaiting * assignment::replay_time_ms(local_.offsets_to_replay());
  const backup::Cancelled too_slow = within(allowed);
  for (const backup::Manifest& snapshot : listing.snapshots) {
    std::optional<std::string> why = why_pass_over(snapshot, local_, wall_clock_ms());
    try {
      if (!why) {
        std::filesystem::remove_all(folder_);
        total_bytes_ = snapshot.bytes();
        repository_.download(snapshot, folder_, too_slow);
        outcome_.snapshot = snapshot.id;
        return;
      }
    } catch (const backup::Error& error) {
      why = too_slow() ? fmt::format("the download was too slow, and was given up after {} s", allowed / 1000)
                       : error.what();
    }
    outcome_.notes.push_back(fmt::format("passed over snapshot {}: {}", snapshot.id, *why));
    if (too_slow()) return;
  }
}

}  // namespace millrace::runtime
