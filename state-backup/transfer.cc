#include "state-backup/transfer.h"

#include <fmt/format.h>

#include <atomic>
#include <fstream>
#include <thread>
#include <utility>

#include "state-backup/checksum.h"

namespace millrace::backup {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int kAttempts = 3;
// A download comes in pieces of 16 KiB, and a write costs the kernel much the same for a piece as for several.
constexpr std::size_t kWriteBytes = std::size_t{256} << 10U;

void stop_if(const Cancelled& cancelled) {
  if (cancelled()) throw Error("the object store took too long, or the work was called off");
}

void sleep_until(Clock::time_point end, const Cancelled& cancelled) {
  for (stop_if(cancelled); Clock::now() < end; stop_if(cancelled)) {
    std::this_thread::sleep_until(std::min(end, Clock::now() + 50ms));
  }
}

template <typename Attempt>
auto with_retries(const Cancelled& cancelled, Attempt attempt) {
  for (int failures = 0;; ++failures) {
    sleep_until(Clock::now() + 150ms * failures * failures, cancelled);
    try {
      return attempt();
    } catch (const Transient&) {
      if (failures + 1 == kAttempts) throw;
    }
  }
}

}  // namespace

void in_parallel(std::size_t count, int threads, const Cancelled& cancelled,
                 const std::function<void(std::size_t, const Cancelled&)>& work) {
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr first_failure;
  const Cancelled given_up = [&] { return failed || cancelled(); };
  const auto take_turns = [&] {
    try {
      for (std::size_t item = next++; item < count; item = next++) work(item, given_up);
    } catch (...) {
      if (!failed.exchange(true)) first_failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> others;
    while (others.size() + 1 < std::min(count, static_cast<std::size_t>(threads))) others.emplace_back(take_turns);
    take_turns();
  }
  if (first_failure) std::rethrow_exception(first_failure);
}

std::string checksum_of_file(const std::filesystem::path& path, const Cancelled& cancelled) {
  Checksum checksum;
  const auto add = [&](std::string_view piece) {
    stop_if(cancelled);
    checksum.add(piece);
  };
  open_folder_store(path.parent_path())->get(path.filename(), add, cancelled);
  return checksum.finish();
}

void Transfer::wait_for_bandwidth(std::size_t bytes, const Cancelled& cancelled) {
  Clock::time_point turn = Clock::now();
  if (bytes_per_second_ > 0) {
    const std::scoped_lock lock(mutex_);
    turn = std::max(turn, free_at_);
    free_at_ = turn + std::chrono::microseconds(bytes * 1'000'000 / bytes_per_second_);
  }
  sleep_until(turn, cancelled);
}

void Transfer::put_text(const std::string& key, std::string_view text, const Cancelled& cancelled) {
  with_retries(cancelled, [&] {
    std::size_t sent = 0;
    const auto next_part = [&](std::size_t bytes) { return text.substr(std::exchange(sent, sent + bytes), bytes); };
    store_->put(key, text.size(), next_part, cancelled);
  });
}

void Transfer::put_file(const std::string& key, const std::filesystem::path& path, std::uint64_t bytes,
                        const Cancelled& cancelled) {
  with_retries(cancelled, [&] {
    std::ifstream in(path, std::ios::binary);
    std::string part;
    const auto next_part = [&](std::size_t size) {
      wait_for_bandwidth(size, cancelled);
      part.resize(size);
      if (!in.read(part.data(), std::ssize(part))) throw Error("could not read " + path.string());
      return std::string_view(part);
    };
    store_->put(key, bytes, next_part, cancelled);
  });
}

std::optional<std::string> Transfer::get_text(const std::string& key, std::size_t most_bytes,
                                              const Cancelled& cancelled) {
  struct Enough {};
  std::string text;
  const auto append = [&](std::string_view piece) {
    text += piece.substr(0, most_bytes - text.size());
    if (text.size() == most_bytes) throw Enough();
  };
  try {
    with_retries(cancelled, [&] {
      text.clear();
      store_->get(key, append, cancelled);
    });
  } catch (const NotFound&) {
    return std::nullopt;
  } catch (const Enough&) {
    return text;
  }
  return text;
}

void Transfer::get_file(const std::string& key, const File& file, const std::filesystem::path& path,
                        const Cancelled& cancelled) {
  with_retries(cancelled, [&] {
    std::ofstream out;
    if (!path.empty()) out.open(path, std::ios::binary | std::ios::trunc);
    Checksum checksum;
    std::uint64_t bytes = 0;
    std::string gathered;
    gathered.reserve(std::min<std::uint64_t>(file.bytes, kWriteBytes));
    const auto write_gathered = [&] {
      checksum.add(gathered);
      if (!path.empty()) out.write(gathered.data(), std::ssize(gathered));
      gathered.clear();
    };
    const auto take = [&](std::string_view piece) {
      stop_if(cancelled);
      bytes += piece.size();
      if (bytes > file.bytes) throw Error(fmt::format("{} is longer than its {} bytes", key, file.bytes));
      while (!piece.empty()) {
        const std::string_view part = piece.substr(0, kWriteBytes - gathered.size());
        gathered += part;
        piece.remove_prefix(part.size());
        if (gathered.size() == kWriteBytes) write_gathered();
      }
    };
    store_->get(key, take, cancelled);
    write_gathered();
    if (!path.empty() && !out.flush()) throw Error("could not write " + path.string());
    if (bytes < file.bytes) throw Error(fmt::format("{} is cut off, at {} of {} bytes", key, bytes, file.bytes));
    if (checksum.finish() != file.checksum) throw WrongContent(fmt::format("{} does not match its checksum", key));
  });
}

std::map<std::string, std::uint64_t> Transfer::list(const std::string& folder, const Cancelled& cancelled) {
  return with_retries(cancelled, [&] { return store_->list(folder, cancelled); });
}

void Transfer::remove(const std::string& key, const Cancelled& cancelled) {
  with_retries(cancelled, [&] { store_->remove(key, cancelled); });
}

}  // namespace millrace::backup
