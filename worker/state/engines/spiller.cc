#include "worker/state/engines/spiller.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace millrace::state {

Spiller::Spiller(std::shared_ptr<const MemoryAccount> account)
    : account_(std::move(account)), thread_([this] { run(); }) {}

Spiller::~Spiller() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Spiller::add(Source& source) {
  const std::scoped_lock lock(mutex_);
  sources_.push_back(&source);
}

void Spiller::remove(Source& source) {
  std::unique_lock lock(mutex_);
  std::erase(sources_, &source);
  std::erase(requests_, &source);
  changed_.wait(lock, [&] { return current_ != &source; });
}

void Spiller::request(Source& source) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(sources_, &source) > std::ranges::count(requests_, &source)) requests_.push_back(&source);
  changed_.notify_all();
}

bool Spiller::has_bulk_load() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(sources_, &Source::is_bulk_loading);
}

void Spiller::notice_end_of_bulk_load() {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::any_of(sources_, &Source::is_bulk_loading)) return;
  requests_.assign(sources_.begin(), sources_.end());
  changed_.notify_all();
}

void Spiller::notice_growth() {
  if (account_->used() <= threshold()) return;
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
}

bool Spiller::must_wait(std::size_t held_bytes, bool bulk_loading) const {
  if (account_->used() <= (bulk_loading ? account_->limit() / 8 * 7 : account_->limit())) return false;
  const std::scoped_lock lock(mutex_);
  // Together, those that go on hold less than a quarter of the limit.
  return held_bytes * 4 * sources_.size() >= account_->limit();
}

Spiller::Source* Spiller::largest_if_over() const {
  Source* largest = nullptr;
  std::size_t most = 0;
  std::size_t total = 0;
  for (Source* source : sources_) {
    const std::size_t bytes = source->spillable_bytes();
    total += bytes;
    if (bytes > most) largest = source;
    most = std::max(most, bytes);
  }
  return total > threshold() ? largest : nullptr;
}

void Spiller::run() {
  pthread_setname_np(pthread_self(), "spill");
  std::unique_lock lock(mutex_);
  // Requests take turns with the largest, or steady pressure would keep small databases off the disk for ever.
  for (bool requests_turn = false; !stopping_; requests_turn = !requests_turn) {
    current_ = requests_turn && !requests_.empty() ? nullptr : largest_if_over();
    const bool short_of_memory = current_ != nullptr;
    if (!short_of_memory && !requests_.empty()) {
      current_ = requests_.front();
      requests_.pop_front();
    }
    if (current_ == nullptr) {
      changed_.wait(lock);
      continue;
    }
    Source& source = *current_;
    lock.unlock();
    source.work_in_background(short_of_memory);
    lock.lock();
    current_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace millrace::state
