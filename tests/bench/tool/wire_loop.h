#pragma once

#include <string>

#include "common/base/clock.h"
#include "tests/bench/tool/topics.h"

namespace millrace::bench {

// The least that a stateless job can cost. On one socket and one thread, it fetches whole batches, checks their CRCs,
// decompresses them, reads their records, and writes those into new lz4 batches for the same partitions of `output`.
// Every `commit_ms` it commits them, with the offsets of `group`, in a transaction.
//
// It needs a cluster of one broker of Kafka 4 or later, at an IPv4 address, and an input without transactions. It
// returns only by throwing.
[[noreturn]] void run_wire_loop(const Topic& input, const std::string& output, const std::string& group,
                                Millis commit_ms);

}  // namespace millrace::bench
