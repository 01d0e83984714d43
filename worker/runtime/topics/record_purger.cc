#include "worker/runtime/topics/record_purger.h"

#include "common/base/log.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/topics/topic_plan.h"

namespace millrace::runtime {
namespace {

constexpr Millis kConfigIntervalMs = 10'000;

}  // namespace

RecordPurger::RecordPurger(const Context& context)
    : context_(context),
      configs_(context.topics.configs),
      thread_("janitor", wakeup_, [this] { return step(); }, context.on_failure()) {}

Millis RecordPurger::step() {
  std::optional<Problem> problem;
  try {
    require_same_topics(context_.admin, context_.topics,
                        topics_of(context_.topology.layout(), context_.options.application_id));
    if (steady_clock_ms() - configs_read_at_ms_ >= kConfigIntervalMs) {
      keep_settings(context_.admin, context_.topology.layout(), context_.options.application_id, context_.topics,
                    configs_);
      configs_read_at_ms_ = steady_clock_ms();
    }
    if (deleting_.due(steady_clock_ms())) delete_unneeded_records();
  } catch (const kafka::Error& error) {
    problem = to_problem(error, context_.options);
  }
  const bool had_problem = std::exchange(context_.board.lock()->problem, problem).has_value();
  if (problem && !had_problem) log::warn("{}", problem->message);
  return 5000;
}

void RecordPurger::delete_unneeded_records() {
  kafka::Offsets due;
  {
    const auto board = context_.board.lock();
    for (const auto& [task, entry] : board->progress.tasks) {
      for (const auto& [partition, offset] : entry.unneeded_before) {
        if (offset > deleted_before_[partition]) due[partition] = offset;
      }
    }
  }
  // A failure is not tried again for the same offsets: it costs only the broker's disk, until the task moves on.
  for (const auto& [partition, offset] : due) deleted_before_[partition] = offset;
  try {
    context_.admin.delete_records_before(due);
  } catch (const kafka::Error& error) {
    log::warn("{}", error.what());
  }
}

}  // namespace millrace::runtime
