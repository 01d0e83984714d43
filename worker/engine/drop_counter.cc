#include "worker/engine/drop_counter.h"

#include <fmt/format.h>

#include "common/base/log.h"
#include "common/base/units.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

using processors::Drop;

constexpr std::array kLogged{Drop::kLate, Drop::kNullKey};

std::string why(Drop reason, Millis behind, bool has_history) {
  if (reason == Drop::kNullKey) {
    return "has a null key; give such records a key before this step, or filter them out";
  }
  if (has_history) {
    return fmt::format("is late: it came {} behind the table's latest change; lengthen the store's `history`",
                       spec::format_duration(behind));
  }
  return fmt::format(
      "is late: it came {} behind stream time, after its window had closed; raise the window's grace, or keep such "
      "records with its `late` topic",
      spec::format_duration(behind));
}

}  // namespace

void DropCounter::count(Drop reason, const std::optional<Position>& position, Millis behind) {
  const auto index = static_cast<std::size_t>(reason);
  if (++counts_.at(index) > 1 || !logs_ || std::ranges::count(kLogged, reason) == 0) return;
  logged_.at(index) = 1;
  const std::string where = position ? fmt::format(", topic {}, partition {}, offset {}", position->topic,
                                                   position->partition, position->offset)
                                     : "";
  log::warn("{}{}: dropped a record that {} (further ones are counted)", place_of(at_), where,
            why(reason, behind, has_history_));
}

void DropCounter::count_requested(const Position& position) {
  ++requested_;
  log::warn("{}, topic {}, partition {}, offset {}: skipped this record on request", place_of(at_), position.topic,
            position.partition, position.offset);
}

void DropCounter::log_further() {
  for (const Drop reason : kLogged) {
    const auto index = static_cast<std::size_t>(reason);
    const std::uint64_t further = counts_.at(index) - std::exchange(logged_.at(index), counts_.at(index));
    if (further == 0 || !logs_) continue;
    log::warn("{}: dropped {} more as {}, {} since the task started here", place_of(at_), further, name_of(reason),
              counts_.at(index));
  }
}

void DropCounter::for_each(const std::function<void(const DropCount&)>& visit) const {
  for (std::size_t reason = 0; reason < counts_.size(); ++reason) {
    if (counts_.at(reason) == 0) continue;
    const std::string_view word = reason == kSkipped      ? "skipped"
                                  : reason == kDeadLetter ? "dead_letter"
                                                          : name_of(static_cast<Drop>(reason));
    visit({at_.flow, word, counts_.at(reason), at_.name.empty() ? at_.kind : at_.name});
  }
  if (requested_ > 0) visit({at_.flow, "skipped_on_request", requested_, at_.name.empty() ? at_.kind : at_.name});
}

}  // namespace millrace::topology
