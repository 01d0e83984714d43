#include "worker/runtime/topics/topic_monitor.h"

#include <optional>
#include <utility>

#include "common/base/log.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/topics/matching_topics.h"
#include "worker/runtime/topics/required_topics.h"
#include "worker/runtime/topics/topic_changes.h"
#include "worker/runtime/topics/topic_setup.h"

namespace millrace::runtime {
namespace {

constexpr Millis kCheckIntervalMs = 5000;
constexpr Millis kSettingsIntervalMs = 10'000;

}  // namespace

TopicMonitor::TopicMonitor(const Context& context, kafka::Admin& admin, const StatusRegistry& registry,
                           Published<AppTopics>& catalog, Published<TopicMonitorReport>& report)
    : context_(context),
      admin_(admin),
      registry_(registry),
      catalog_(catalog),
      report_(report),
      outputs_(output_topics(context.topology.layout())),
      known_(context.topics),
      purger_(context),
      thread_("topics", wakeup_, [this] { return step(); }, context.on_failure) {}

Millis TopicMonitor::step() {
  std::optional<WorkerProblem> problem;
  try {
    check_topics();
    if (purging_.due(steady_clock_ms())) purger_.purge(registry_.unneeded_before());
  } catch (const kafka::Error& error) {
    problem = to_problem(error, context_.options);
  }
  if (problem && !report_.get()->problem) log::warn("{}", problem->message);
  report_.set({.checked = true, .problem = std::move(problem)});
  return kCheckIntervalMs;
}

// Ids come first, since the settings of a topic that has been deleted cannot be read.
void TopicMonitor::check_topics() {
  const topology::Layout& layout = context_.topology.layout();
  const std::string& application_id = context_.options.application_id;
  require_same_matches(admin_, layout, application_id);
  AppTopics found = known_;
  found.identities = admin_.describe_topics(topics_of(layout, application_id));
  take_up(std::move(found));
  if (steady_clock_ms() - settings_read_at_ < kSettingsIntervalMs) return;
  take_up(with_fresh_settings(admin_, layout, application_id, known_));
  settings_read_at_ = steady_clock_ms();
}

void TopicMonitor::take_up(AppTopics found) {
  const TopicChange change = judge_topic_change(known_, found, outputs_, context_.options);
  if (change.action == TopicChange::Action::kRejoin) throw TryAgain("TopicChanged", change.description);
  known_ = std::move(found);
  if (change.action == TopicChange::Action::kNone) return;
  catalog_.set(known_);
  log::info("{}; going on without a rejoin", change.description);
}

}  // namespace millrace::runtime
