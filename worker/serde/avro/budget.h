#pragma once

#include <fmt/format.h>

#include <cstddef>

#include "worker/serde/avro/schema.h"
#include "worker/value/value.h"

namespace millrace::serde::avro {

// Bounds the memory of one value. Each item and each chosen branch must be paid for before it is made.
class Budget {
 public:
  static constexpr std::size_t kBytes = std::size_t{64} << 20U;

  void pay_for(const Type& type) {
    spent_ += type.footprint;
    if (spent_ > kBytes) run_out();
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void run_out() {
    throw expr::ValueError(fmt::format("the Avro value would take over {} MiB", kBytes >> 20U));
  }

  std::size_t spent_ = 0;
};

}  // namespace millrace::serde::avro
