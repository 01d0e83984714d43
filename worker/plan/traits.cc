#include "worker/plan/traits.h"

#include <variant>

#include "worker/plan/fields.h"
#include "worker/plan/lifetime.h"

namespace millrace::topology {
namespace {

// There is no default, so a new step that is not stateless does not compile until it has its entry.

template <steps::Stateless Step>
Traits traits(const Step& step) {
  Traits found{.on_stream = true};
  if constexpr (requires { step.changes_key(); }) found.changes_key = step.changes_key();
  if constexpr (requires { step.sets_timestamps(); }) found.sets_timestamps = step.sets_timestamps();
  return found;
}

Traits traits(const steps::ReadTopics& /*step*/) { return {}; }
Traits traits(const steps::WriteTopic& /*step*/) { return {}; }
Traits traits(const steps::Repartition& /*step*/) { return {}; }
Traits traits(const steps::WriteRepartition& /*step*/) { return {}; }
Traits traits(const steps::ReadRepartition& /*step*/) { return {}; }

Traits traits(const steps::FlatMap& step) { return {.on_stream = true, .changes_key = static_cast<bool>(step.key)}; }

Traits traits(const steps::Dedupe& /*step*/) {
  return {.on_stream = true, .updates = Updates::kEvery, .time_use = TimeUse::kOrder};
}

Traits traits(const steps::Sort& step) {
  return {.on_stream = true,
          .updates = Updates::kEvery,
          .time_use = TimeUse::kOrder,
          .holds_results = true,
          .delay = step.grace,
          .sorts = true};
}

Traits traits(const steps::Stateful& step) {
  const bool by_event_time = step.timeout && !step.timeout->by_wall_clock;
  return {.on_stream = true,
          .updates = Updates::kEvery,
          .time_use = TimeUse::kOrder,
          .holds_results = by_event_time,
          .has_timeouts = by_event_time,
          .sets_timestamps = step.timeout.has_value()};
}

// Its results keep their order and their places in event time. `detour_after_calls` sees to the steps that could tell
// when they come.
Traits traits(const steps::Call& /*step*/) { return {.on_stream = true}; }

// Nothing is known of a user's code, so it may do anything.
Traits traits(const steps::Process& step) {
  return {
      .changes_key = !step.keeps_key, .updates = Updates::kEvery, .time_use = TimeUse::kOrder, .sets_timestamps = true};
}

Traits traits(const steps::TableSource& step) {
  return {.time_use = step.needs_order ? TimeUse::kOrder : TimeUse::kNone};
}
Traits traits(const steps::TableFilter& /*step*/) { return {}; }
Traits traits(const steps::TableMapValues& /*step*/) { return {}; }
Traits traits(const steps::GroupTable& /*step*/) { return {.changes_key = true, .subtracts = true}; }

Traits traits(const steps::Aggregate& step) {
  // No `sort` can put several inputs in order.
  if (!step.cogrouped.empty()) return {.on_stream = true, .updates = Updates::kEvery, .time_use = TimeUse::kOrder};
  const bool on_stream = step.input != steps::Aggregate::Input::kGroupedTable;
  return {.on_stream = on_stream,
          .updates = on_stream ? Updates::kEvery : Updates::kAny,
          .time_use = breaks_ties_by_arrival(step.function) ? TimeUse::kOrder
                      : step.windows                        ? TimeUse::kClosing
                                                            : TimeUse::kNone};
}

Traits traits(const steps::Suppress& step) {
  if (step.time_limit) return {.updates = Updates::kEvery, .time_use = TimeUse::kOrder, .holds_results = true};
  return {.updates = step.windows_stay_closed ? Updates::kLast : Updates::kAny,
          .time_use = TimeUse::kClosing,
          .holds_results = true};
}

Traits traits(const steps::StreamJoin& step) {
  const bool sends_unmatched = step.type != JoinType::kInner;
  return {.on_stream = true,
          .needs_null_keys = sends_unmatched,
          .updates = Updates::kEvery,
          .time_use = TimeUse::kOrder,
          .holds_results = sends_unmatched};
}

Traits traits(const steps::StreamTableJoin& step) {
  return {.on_stream = true,
          .needs_null_keys = step.type == JoinType::kLeft,
          .updates = Updates::kEvery,
          .time_use = TimeUse::kOrder,
          .holds_results = step.grace.has_value(),
          .delay = step.grace};
}

Traits traits(const steps::GlobalTableJoin& step) {
  return {.on_stream = true, .needs_null_keys = step.type == JoinType::kLeft, .updates = Updates::kEvery};
}

Traits traits(const steps::TableJoin& step) {
  // A suppressed row reads as the old value of its first change.
  const bool subtracts = step.diamond && (step.diamond->left_is_suppressed || step.diamond->right_is_suppressed);
  return {.updates = Updates::kEvery, .subtracts = subtracts, .time_use = TimeUse::kOrder, .joins_tables = true};
}

Traits traits(const steps::ForeignKeySubscribe& /*step*/) { return {.changes_key = true, .updates = Updates::kEvery}; }
Traits traits(const steps::ForeignKeyRespond& /*step*/) { return {.changes_key = true, .updates = Updates::kEvery}; }
Traits traits(const steps::ForeignKeyResolve& step) { return {.joins_tables = step.join.type == JoinType::kInner}; }

}  // namespace

Traits traits_of(const steps::Any& step) {
  Traits found = std::visit([](const auto& typed) { return traits(typed); }, step);
  const Lifetime lifetime = lifetime_of(step);
  if (lifetime.is_set()) {
    found.updates = Updates::kEvery;
    found.time_use = TimeUse::kOrder;
  }
  if (lifetime.ttl) found.holds_results = found.has_timeouts = true;
  return found;
}

CelList expressions_of(const steps::Any& step) {
  const auto expressions = [](const auto& typed) -> CelList {
    if constexpr (requires { typed.cel(); }) return typed.cel();
    return {};
  };
  return std::visit(expressions, step);
}

}  // namespace millrace::topology
