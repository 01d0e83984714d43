#pragma once

#include <cstdint>
#include <memory>

#include "tests/fakes/virtual_time.h"
#include "worker/engine/call_service.h"

// The service that the simulator's `call` steps ask.
namespace millrace::chaos {

// The length of the URL.
topology::CallAnswer answer_call(const topology::CallDefinition& call, const topology::CallRequest& request);

// A worker's own dispatcher, on the virtual clock. Answers come in any order, often after a commit, and some requests
// fail. It wakes no thread, so answers are taken at a thread's next turn.
std::shared_ptr<topology::CallService> simulated_calls(const fakes::VirtualTime& time, std::uint64_t seed);

}  // namespace millrace::chaos
