#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/base/published.h"
#include "common/base/wakeup.h"
#include "common/kafka/admin.h"
#include "common/kafka/consumer.h"
#include "common/kafka/producer.h"
#include "worker/assignment/control_record.h"
#include "worker/runtime/config/options.h"

namespace millrace::runtime {

void send_control_record(kafka::Producer& producer, const WorkerOptions& options,
                         const assignment::ControlRecord& record);

// Follows the control topic from its start. `poll` is for the thread that sleeps on `wakeup`.
class ControlReader {
 public:
  struct View {
    std::shared_ptr<const assignment::ControlState> state = std::make_shared<assignment::ControlState>();
    std::int64_t offset = 0;  // It holds every committed record before this.
  };

  ControlReader(kafka::Admin& admin, const WorkerOptions& options, kafka::Boundary end, Wakeup& wakeup);

  // Reads what has arrived, and says whether the view has moved on.
  bool poll();

  // Any thread may ask.
  [[nodiscard]] View view() const { return *view_.get(); }

  // Whether it has been read as far as `end` was when this was made. Before that, the assignment may be long outdated.
  [[nodiscard]] bool caught_up() const { return view().offset >= end_at_start_; }

 private:
  kafka::Partition partition_;
  kafka::Client consumer_;
  kafka::Queue queue_;
  std::int64_t end_at_start_ = 0;
  std::optional<kafka::PartitionReader> reader_;
  Published<View> view_;
};

// A worker instance's reading and writing of the control topic, on its main thread.
class ControlLog : public ControlReader {
 public:
  ControlLog(kafka::Admin& admin, const WorkerOptions& options, Wakeup& wakeup);

  // Returns once the broker has the records, in this order.
  void write(const std::vector<assignment::ControlRecord>& records);

 private:
  const WorkerOptions& options_;
  kafka::Producer producer_;
};

}  // namespace millrace::runtime
