#pragma once

#include <string>

#include "common/base/clock.h"
#include "operator/model/json.h"

namespace millrace::op {

struct Event {
  std::string cause;  // The Event is named after it, so that one that is decided twice is stored once.
  bool warning = false;
  std::string reason;
  std::string message;
};

Json event_object(const Json& app, const Event& event, Millis now);

}  // namespace millrace::op
