#include "worker/frontend/manifest/windows.h"

#include <algorithm>
#include <optional>
#include <string>

#include "common/base/text.h"
#include "worker/value/time_zone.h"

namespace millrace::topology::manifest {
namespace {

using spec::Node;

// In the order of CalendarUnit, after kNone.
const spec::Words& unit_names() {
  static const spec::Words names{"day", "week", "month", "year"};
  return names;
}

void read_unit(spec::Reader& reader, const Node* node, Windows& windows) {
  const std::optional<int> index = reader.choice<int>(node, unit_names());
  if (!index) return;
  windows.calendar = static_cast<CalendarUnit>(*index + 1);
  windows.size = longest_of(windows.calendar);
}

void read_cumulate(spec::Reader& reader, const Node* node, Windows& windows) {
  const Node& cumulate = reader.object(node, {"size", "step"});
  const Node* size = reader.required(cumulate, "size", "1d");
  if (size != nullptr && std::ranges::count(unit_names(), size->text) > 0) {
    read_unit(reader, size, windows);
  } else {
    windows.size = reader.duration(size, 1).value_or(0);
  }
  windows.advance = reader.duration(reader.required(cumulate, "step", "1h"), 1).value_or(0);
  windows.cumulates = true;
}

Millis read_offset(spec::Reader& reader, const Node* node) {
  if (node == nullptr || !(node->text.starts_with('-') || node->text.starts_with('+'))) {
    return reader.duration(node).value_or(0);
  }
  Node length = *node;
  length.text.erase(0, 1);
  return reader.duration(&length).value_or(0) * (node->text.starts_with('-') ? -1 : 1);
}

}  // namespace

std::optional<std::string> read_time_zone(const Step& step) {
  const Node* node = step.field("timeZone");
  std::optional<std::string> name = step.reader().text(node);
  if (!name || expr::TimeZone::named(*name)) return name;
  step.reader().report(*node, "unknown time zone " + spec::excerpt(*name),
                       "write UTC, a name such as Europe/Paris, or an offset such as +01:00");
  return std::nullopt;
}

Windows read_windows(const Step& step) {
  step.fields({"tumbling", "hopping", "sliding", "session", "calendar", "cumulate", "offset", "timeZone", "grace",
               "retention", "late"});
  spec::Reader& reader = step.reader();
  Windows windows{.grace = reader.duration(step.field("grace")).value_or(0),
                  .retention = reader.duration(step.field("retention"))};
  const Node* kind =
      reader.one_of(step.argument(), {"tumbling", "hopping", "sliding", "session", "calendar", "cumulate"});
  if (kind == nullptr) return windows;
  if (kind->name == "sliding" || kind->name == "session") {
    windows.kind = kind->name == "sliding" ? WindowKind::kSliding : WindowKind::kSession;
    windows.size = reader.duration(step.required(kind->name, "5m")).value_or(0);
    step.forbid({"offset", "timeZone"}, "does not apply here, since the records decide these windows' bounds");
    return windows;
  }
  windows.offset = read_offset(reader, step.field("offset"));
  if (const std::optional<std::string> zone = read_time_zone(step); zone && *zone != "UTC") windows.time_zone = *zone;
  if (kind->name == "hopping") {
    const Node& hopping = reader.object(kind, {"size", "advance"});
    windows.size = reader.duration(reader.required(hopping, "size", "5m"), 1).value_or(0);
    windows.advance = reader.duration(reader.required(hopping, "advance", "1m"), 1).value_or(0);
  } else if (kind->name == "cumulate") {
    read_cumulate(reader, kind, windows);
  } else if (kind->name == "calendar") {
    read_unit(reader, step.required("calendar", "day"), windows);
    windows.advance = windows.size;
  } else {
    windows.size = windows.advance = reader.duration(step.required("tumbling", "5m"), 1).value_or(0);
  }
  return windows;
}

}  // namespace millrace::topology::manifest
