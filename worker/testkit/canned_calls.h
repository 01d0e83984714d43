#pragma once

#include <functional>
#include <memory>

#include "worker/engine/call_service.h"

namespace millrace::topology {

// Stands in for the services of `call` steps. It may be asked about one record again, as a service may.
using AnswerCall = std::function<CallAnswer(const CallDefinition&, const CallRequest&)>;

// Answers at once, and makes no request. Its queues throw std::runtime_error where `answer` is empty or gives a status
// that a worker would wait out.
std::unique_ptr<CallService> make_canned_calls(AnswerCall answer);

}  // namespace millrace::topology
