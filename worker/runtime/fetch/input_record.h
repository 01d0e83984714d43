#pragma once

#include <vector>

#include "common/kafka/consumer.h"
#include "worker/engine/task_engine.h"

namespace millrace::runtime {

// Shows messages to a topology, one at a time. Headers are parsed only if it asks for them.
class RecordViewer final : public topology::HeaderSource {
 public:
  // Valid until the next call, and while the message lives.
  topology::InputRecord view(const kafka::Message& message) {
    unparsed_ = &message;
    return {message.key(), message.value(), message.timestamp(), message.offset(), this};
  }

  std::span<const HeaderView> headers() override {
    if (unparsed_ != nullptr) std::exchange(unparsed_, nullptr)->read_headers(headers_);
    return headers_;
  }

 private:
  const kafka::Message* unparsed_ = nullptr;
  std::vector<HeaderView> headers_;
};

}  // namespace millrace::runtime
