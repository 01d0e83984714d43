#include "worker/runtime/group/control_editor.h"

#include <array>

#include "worker/runtime/config/settings.h"
#include "worker/runtime/group/control_log.h"
#include "worker/runtime/topics/required_topics.h"
#include "worker/runtime/topics/topic_setup.h"

namespace millrace::runtime {
namespace {

assignment::ControlState read_up_to(kafka::Boundary boundary, kafka::Admin& admin, const WorkerOptions& options) {
  // The broker ends a dead leader's transaction some time after its time-out.
  const Millis patience_ms =
      boundary == kafka::Boundary::kStableEnd ? kRequestTimeoutMs : 3 * transaction_timeout_ms(options);
  Wakeup wakeup;
  ControlReader reader(admin, options, boundary, wakeup);
  for (Millis moved_at = steady_clock_ms(); !reader.caught_up();) {
    if (reader.poll()) {
      moved_at = steady_clock_ms();
    } else if (steady_clock_ms() - moved_at > patience_ms) {
      throw kafka::Error(RD_KAFKA_RESP_ERR__TIMED_OUT, "read topic " + control_topic(options.application_id));
    } else {
      wakeup.wait(100);
    }
  }
  return *reader.view().state;
}

}  // namespace

assignment::AppRecord read_app_record(kafka::Admin& admin, const WorkerOptions& options) {
  return *read_control_state(admin, options).app;
}

assignment::ControlState read_control_state(kafka::Admin& admin, const WorkerOptions& options) {
  const auto found = admin.describe_topics({control_topic(options.application_id)});
  if (found.empty() || found.begin()->second.partitions != 1) return {};
  return read_up_to(kafka::Boundary::kStableEnd, admin, options);
}

ControlEditor::ControlEditor(kafka::Admin& admin, const WorkerOptions& options)
    : admin_(admin),
      options_(options),
      producer_(control_producer_config(options, options.application_id + "-editor"), kRequestTimeoutMs) {
  prepare_control_topic(admin, options);
  producer_.client().look_up(control_topic(options.application_id), kRequestTimeoutMs);
  kafka::Producer::init_transactions(std::array{&producer_});
  read();
}

void ControlEditor::read() { state_ = read_up_to(kafka::Boundary::kHighWatermark, admin_, options_); }

assignment::AppRecord ControlEditor::commit(assignment::AppRecord record,
                                            const std::vector<assignment::ControlRecord>& others,
                                            const kafka::CommittedOffsets& offsets) {
  ++record.revision;
  for (const assignment::ControlRecord& other : others) send_control_record(producer_, options_, other);
  // Last, since a reader may see a transaction's records in two batches.
  send_control_record(producer_, options_, app_record(record));
  if (!offsets.empty()) producer_.send_offsets(options_.application_id, offsets);
  producer_.commit();
  return record;
}

}  // namespace millrace::runtime
