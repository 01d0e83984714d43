#pragma once

#include <utility>
#include <vector>

#include "common/kafka/record_batch.h"
#include "worker/engine/task_engine.h"

namespace millrace::runtime {

// Shows fetched records to a topology, one at a time. Headers are parsed only if it asks for them.
class RecordViewer final : public topology::HeaderSource {
 public:
  // Valid until the next call, and while the batch lives.
  topology::InputRecord view(const kafka::RecordBatch& batch, const kafka::Record& record) {
    topology::InputRecord input;
    view(batch, record, input);
    return input;
  }
  // The same in place, since copying what has just been written stalls the processor.
  void view(const kafka::RecordBatch& batch, const kafka::Record& record, topology::InputRecord& input) {
    batch_ = &batch;
    unparsed_ = &record;
    input.key = record.key;
    input.value = record.value;
    input.timestamp = record.timestamp;
    input.offset = record.offset;
    input.headers = record.origin != nullptr ? this : nullptr;
  }

  std::span<const HeaderView> headers() override {
    if (unparsed_ != nullptr) batch_->read_headers(*std::exchange(unparsed_, nullptr), headers_);
    return headers_;
  }

 private:
  const kafka::RecordBatch* batch_ = nullptr;
  const kafka::Record* unparsed_ = nullptr;
  std::vector<HeaderView> headers_;
};

}  // namespace millrace::runtime
