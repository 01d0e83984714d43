#include "worker/runtime/restore/snapshot_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/assignment/snapshot_duty.h"

namespace millrace::runtime {

std::string definition_text(const state::StoreDefinition& store) {
  return fmt::format("v1 kind={} duplicates={} window={} retention={} key={} value={}", static_cast<int>(store.kind),
                     store.keeps_duplicates, store.window_size_ms, store.retention_ms, store.key_format,
                     store.value_format);
}

std::int64_t LocalFacts::offsets_to_replay() const {
  std::int64_t offsets = 0;
  for (const LoggedStore& store : stores) offsets += store.log.end - store.local_offset;
  return offsets;
}

bool may_gain_from_snapshot(const LocalFacts& local) {
  constexpr Millis kWorthAskingMs = 500;
  const std::int64_t offsets = local.offsets_to_replay();
  return local.empty ? offsets > 0 : assignment::replay_time_ms(offsets) > kWorthAskingMs;
}

std::optional<std::string> why_pass_over(const backup::Manifest& snapshot, const LocalFacts& local, Millis now) {
  std::int64_t tail = 0;
  for (const LoggedStore& store : local.stores) {
    const auto saved = std::find_if(snapshot.stores.begin(), snapshot.stores.end(),
                                    [&](const backup::StoreState& other) { return other.name == store.name; });
    // A store that is new, or is kept in memory, is replayed from its start.
    if (saved == snapshot.stores.end() || saved->topic_id.empty()) {
      tail += store.log.end - store.log.start;
      continue;
    }
    if (saved->definition != store.definition) return fmt::format("store {} was defined differently then", store.name);
    // A short window's changelog is trimmed within seconds, which must not cost the other stores their snapshot.
    if (local.stores.size() > 1 && saved->topic_id == store.log.topic_id && saved->offset < store.log.start) {
      tail += store.log.end - store.log.start;
      continue;
    }
    if (const auto why = why_unusable({saved->offset, saved->topic_id, saved->caught_up_at_ms}, store.log, now)) {
      return fmt::format("its copy of store {} is refused, since {}", store.name, *why);
    }
    tail += store.log.end - saved->offset;
  }
  const std::int64_t saving = local.offsets_to_replay() - tail;
  if (saving <= 0 ||
      (!local.empty && assignment::replay_time_ms(saving) <= assignment::download_time_ms(snapshot.bytes()))) {
    return "it would save no time";
  }
  return std::nullopt;
}

}  // namespace millrace::runtime
