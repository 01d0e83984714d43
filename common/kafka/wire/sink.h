#pragma once

#include <memory>

#include "common/base/clock.h"
#include "common/kafka/sink.h"
#include "common/kafka/types.h"

namespace millrace::kafka::wire {

// The built-in client's sink, which is always idempotent. The caller's thread writes records into batches, and the
// client's thread compresses and sends them. Throws std::invalid_argument for a bad setting.
std::unique_ptr<Sink> make_sink(const Config& config, Millis timeout_ms);

}  // namespace millrace::kafka::wire
