#pragma once

#include <algorithm>
#include <cstdint>

#include "worker/ordering/feed.h"
#include "worker/runtime/tasks/task_input.h"

namespace millrace::runtime {

// An input that is read up to an offset, and held from there on.
class CutInput final : public ordering::Feed {
 public:
  // `input` must outlive it.
  CutInput(TaskInput& input, std::int64_t end) : input_(input), end_(end) {}

  const topology::InputRecord* front() override {
    if (reached_) return nullptr;
    const topology::InputRecord* record = input_.front();
    reached_ = (record != nullptr ? record->offset : input_.offset()) >= end_;
    if (!reached_) return record;
    input_.hold();
    return nullptr;
  }
  void pop() override { input_.pop(); }
  std::int64_t offset() override { return reached_ ? std::max(input_.offset(), end_) : input_.offset(); }
  [[nodiscard]] std::int64_t fetched_end() const override { return std::min(input_.fetched_end(), end_); }

 private:
  TaskInput& input_;
  std::int64_t end_;
  bool reached_ = false;
};

}  // namespace millrace::runtime
