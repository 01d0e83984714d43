#include "operator/resources/events.h"

#include <cstddef>

#include "operator/model/encoding.h"
#include "operator/model/message.h"
#include "operator/model/resource.h"

namespace millrace::op {

Json event_object(const Json& app, const Event& event, Millis now) {
  constexpr std::size_t kMaxNameBytes = 200;
  constexpr std::size_t kMaxMessageBytes = 1000;
  const std::string name = text_at(app, "metadata.name");
  const std::string uid = text_at(app, "metadata.uid");
  const Json& space = at(app, "metadata.namespace");
  return {{"apiVersion", kEvents.api_version},
          {"kind", kEvents.kind},
          {"metadata",
           {{"namespace", space}, {"name", name.substr(0, kMaxNameBytes) + "-" + short_hash(uid + event.cause)}}},
          {"involvedObject",
           {{"apiVersion", kStreamApps.api_version},
            {"kind", kStreamApps.kind},
            {"namespace", space},
            {"name", name},
            {"uid", uid}}},
          {"type", event.warning ? "Warning" : "Normal"},
          {"reason", event.reason},
          {"message", clip(event.message, kMaxMessageBytes)},
          {"source", {{"component", "millrace-operator"}}},
          {"count", 1},
          {"firstTimestamp", format_time(now)},
          {"lastTimestamp", format_time(now)}};
}

}  // namespace millrace::op
