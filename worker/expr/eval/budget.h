#pragma once

#include <cstddef>
#include <cstdint>

#include "worker/value/value.h"

namespace millrace::expr {

// What is left of one evaluation's cost limit. Running out throws ValueError, so `||` cannot hide it.
class Budget {
 public:
  explicit Budget(std::int64_t units) : left_(static_cast<std::uint64_t>(units)) {}

  void spend(std::uint64_t units) {
    if (units > left_) [[unlikely]]
      run_out();
    left_ -= units;
  }
  void spend_bytes(std::size_t bytes) { spend(bytes / sizeof(Value)); }
  void spend_on(const Value& value) { spend_bytes(value.memory_bytes()); }

 private:
  [[noreturn]] void run_out();
  std::uint64_t left_;
};

}  // namespace millrace::expr
