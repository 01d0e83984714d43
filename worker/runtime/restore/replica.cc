#include "worker/runtime/restore/replica.h"

#include <fmt/format.h>

#include "common/base/log.h"
#include "worker/runtime/config/errors.h"
#include "worker/state/checkpointer.h"
#include "worker/state/engines/damage.h"

namespace millrace::runtime {
namespace {

namespace fs = std::filesystem;

constexpr Millis kPersistIntervalMs = 60'000;

}  // namespace

Replica::Replica(const StateFolder& root, const TimeSource& clock, fs::path folder,
                 const std::vector<state::StoreDefinition>& stores)
    : root_(root),
      clock_(clock),
      folder_(std::move(folder)),
      stores_(stores.size()),
      state_(folder_.empty() ? state::TaskState::in_memory(stores) : open(stores)),
      persisted_at_(clock_.steady_ms()) {}

std::unique_ptr<state::TaskState> Replica::open(const std::vector<state::StoreDefinition>& stores) {
  try {
    return root_.open(folder_, stores);
  } catch (const state::StateDamaged& error) {
    damage_at_open_ = error.what();
  }
  root_.remove_copy(folder_);
  try {
    return root_.open(folder_, stores);
  } catch (const state::StateDamaged& error) {
    throw Fatal("StateFolder",
                fmt::format("even an empty copy cannot be opened; check the disk, and any store's own engine: {}",
                            error.what()));
  }
}

Replica::~Replica() {
  const state::DamageFlag& damage = checkpointer_->damage();
  try {
    state_->discard();
    if (!damage.raised()) state_->persist(true);
    write_hint();
  } catch (const std::exception& error) {
    log::warn("could not save the state in {}, so more of its changelog will be replayed: {}", folder_.string(),
              error.what());
  }
  state_.reset();
  if (!damage.raised()) return;
  try {
    root_.remove_copy(folder_);
    log::warn("removed the damaged state in {}", folder_.string());
  } catch (const std::exception& error) {
    log::warn("could not remove the damaged state in {}: {}", folder_.string(), error.what());
  }
}

std::int64_t Replica::offset() const {
  std::int64_t sum = 0;
  for (std::size_t store = 0; store < stores_; ++store) sum += state_->position(store).offset;
  return sum;
}

void Replica::persist(bool now) {
  checkpointer_->damage().throw_if_raised();
  if (!now && clock_.steady_ms() - persisted_at_ < kPersistIntervalMs) return;
  persisted_at_ = clock_.steady_ms();
  state_->persist(false);
  write_hint();
}

bool Replica::prepare_for_reuse() {
  if (folder_.empty()) return false;
  damage_at_open_.reset();
  try {
    state_->discard();
    persist(true);
    return true;
  } catch (const std::exception&) {
    return false;  // Closing meets the same fault, and logs it.
  }
}

void Replica::write_hint() const {
  if (!folder_.empty()) root_.note_offset(folder_, offset());
}

}  // namespace millrace::runtime
