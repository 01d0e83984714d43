#include "worker/runtime/restore/seed_fetch.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <ranges>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "state-backup/record_file.h"
#include "worker/runtime/restore/saved_stores.h"

namespace millrace::runtime {
namespace {

// There is no changelog to fall back on, so a store that is down is given a while.
constexpr Millis kPatienceMs = 60'000;
constexpr std::chrono::milliseconds kPause{250};
constexpr std::size_t kBatchBytes = std::size_t{1} << 20U;

bool lacks_its_seed(const Seed& seed, const state::StoreDefinition& store, const state::StorePosition& at) {
  return seed.tasks.contains(store.storage_name()) && at.topic_id != seeded_position(seed.generation).topic_id;
}

void read_rows(const std::filesystem::path& file, std::size_t store, state::TaskState& state) {
  backup::RecordFileReader rows(file);
  for (bool more = true; more;) {
    std::deque<std::string> bytes;
    std::vector<state::ChangelogRecord> batch;
    for (std::size_t size = 0; size < kBatchBytes;) {
      const backup::FileRecord* row = rows.next();
      more = row != nullptr;
      if (!more) break;
      const std::string& key = bytes.emplace_back(row->key.value_or(""));
      const std::string& value = bytes.emplace_back(row->value.value_or(""));
      batch.push_back({key, value, row->timestamp});
      size += key.size() + value.size() + sizeof(state::ChangelogRecord);
    }
    state.restore(store, batch, {});
  }
}

}  // namespace

bool lacks_seed(const Seed& seed, std::span<const state::StoreDefinition> stores, const state::TaskState& state) {
  for (std::size_t store = 0; store < stores.size(); ++store) {
    if (lacks_its_seed(seed, stores[store], state.position(store))) return true;
  }
  return false;
}

SeedFetch::SeedFetch(backup::Repository& repository, Seed seed, std::filesystem::path folder)
    : seed_(std::move(seed)), folder_(std::move(folder)), download_(std::async(std::launch::async, [this, &repository] {
        const auto tasks = std::views::values(seed_.tasks);
        for (const std::string& task : std::set(tasks.begin(), tasks.end())) download(repository, task);
      })) {}

SeedFetch::~SeedFetch() {
  cancelled_ = true;
  if (download_.valid()) download_.wait();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

bool SeedFetch::done() const { return download_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

void SeedFetch::download(backup::Repository& repository, const std::string& task) const {
  const backup::Cancelled cancelled = [this] { return cancelled_.load(); };
  for (const Millis deadline = steady_clock_ms() + kPatienceMs;; std::this_thread::sleep_for(kPause)) {
    try {
      for (const backup::Manifest& seed : repository.list(seed_name(task), cancelled).snapshots) {
        if (seed.labels.contains(seed_.generation)) return repository.download(seed, folder_, cancelled);
      }
      break;
    } catch (const backup::Error&) {
      if (cancelled_ || steady_clock_ms() > deadline) throw;
    }
  }
  throw backup::Error("the object store no longer has them");
}

std::optional<std::string> SeedFetch::plant(std::span<const state::StoreDefinition> stores, state::TaskState& state) {
  std::optional<std::string> failure;
  try {
    download_.get();
  } catch (const backup::Error& error) {
    failure =
        fmt::format("the stores without a changelog start empty, and not as the savepoint had them: {}", error.what());
  }
  for (std::size_t store = 0; store < stores.size(); ++store) {
    if (!lacks_its_seed(seed_, stores[store], state.position(store))) continue;
    state.wipe(store);
    // A store that the savepoint's version did not have has no file.
    const std::filesystem::path file = folder_ / rows_file(stores[store].storage_name());
    if (!failure && std::filesystem::exists(file)) read_rows(file, store, state);
    state.restore(store, {}, seeded_position(seed_.generation));
  }
  return failure;
}

}  // namespace millrace::runtime
