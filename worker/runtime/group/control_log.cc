#include "worker/runtime/group/control_log.h"

#include "worker/runtime/config/errors.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/topics/required_topics.h"
#include "worker/runtime/topics/topic_setup.h"

namespace millrace::runtime {

void send_control_record(kafka::Producer& producer, const WorkerOptions& options,
                         const assignment::ControlRecord& record) {
  producer.send({producer.client().topic(control_topic(options.application_id)), 0, record.key, record.value});
}

ControlReader::ControlReader(kafka::Admin& admin, const WorkerOptions& options, kafka::Boundary end, Wakeup& wakeup)
    : partition_{control_topic(options.application_id), 0},
      consumer_(RD_KAFKA_CONSUMER, control_consumer_config(options)),
      queue_(consumer_, wakeup) {
  consumer_.look_up(partition_.topic, kRequestTimeoutMs);
  const std::int64_t start = admin.list_offsets({partition_}, kafka::Boundary::kStart).at(partition_);
  end_at_start_ = control_end(admin, options, end);
  view_.set({.offset = start});
  reader_.emplace(consumer_, partition_, start, queue_);
}

bool ControlReader::poll() {
  constexpr std::size_t kBatchRecords = 256;
  View next = view();
  const std::int64_t before = next.offset;
  std::shared_ptr<assignment::ControlState> changed;
  for (std::vector<kafka::Message> batch; queue_.has_more(); batch.clear()) {
    queue_.take(kBatchRecords, batch);
    for (const kafka::Message& message : batch) {
      next.offset = std::max(next.offset, message.next_offset());
      if (message.is_end() || !reader_->is_new(message)) continue;
      if (!changed) next.state = changed = std::make_shared<assignment::ControlState>(*next.state);
      try {
        assignment::apply_record(message.key().value_or(""), message.value(), *changed);
      } catch (const assignment::UnreadableControlRecord& error) {
        throw Fatal("ControlTopic",
                    "topic " + partition_.topic + " offset " + std::to_string(message.offset()) + ": " + error.what());
      }
    }
    next.offset = std::max(next.offset, reader_->position());
  }
  view_.set(next);
  return next.offset != before;
}

ControlLog::ControlLog(kafka::Admin& admin, const WorkerOptions& options, Wakeup& wakeup)
    : ControlReader(admin, options, kafka::Boundary::kStableEnd, wakeup),
      options_(options),
      producer_(control_producer_config(options_, ""), kRequestTimeoutMs) {
  producer_.client().look_up(control_topic(options_.application_id), kRequestTimeoutMs);
}

void ControlLog::write(const std::vector<assignment::ControlRecord>& records) {
  for (const assignment::ControlRecord& record : records) send_control_record(producer_, options_, record);
  producer_.flush();
}

}  // namespace millrace::runtime
