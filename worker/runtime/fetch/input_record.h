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
    batch_ = &batch;
    unparsed_ = &record;
    return {record.key, record.value, record.timestamp, record.offset, this};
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
