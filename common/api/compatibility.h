#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/api/topology_description.h"

// Compares the topology descriptions of two versions of an app, to tell whether and how it can be upgraded. Workers,
// the operator and `millrace diff` all ask these functions.
namespace millrace::api {

struct StoreChange {
  enum class Outcome : std::uint8_t { kKept, kFilled, kStartsEmpty, kRemoved, kRefused };
  Outcome outcome = Outcome::kKept;
  std::string from;  // Of a store that is kept: its name in the stored version.
  std::string why;   // A refusal has the remedy too. It may be empty for the rest.
};

struct Change {
  std::map<std::string, StoreChange> stores;          // Those of both versions. A renamed one has only its new name.
  std::map<std::string, std::string> refused_topics;  // Why, with the remedy.
  // The repartition topics that the stored version must empty first, each with the reason.
  std::map<std::string, std::string> emptied_topics;
  std::set<std::string> idle_subtopologies;  // Those of the stored version that must have no work in hand.
  std::optional<std::string> why_all_stop;   // Empty if workers of both versions may run side by side.

  // The first reason why the change would give wrong results, with the remedy; or nothing.
  [[nodiscard]] std::optional<std::string> refusal() const;
};

// What becomes of the state that `stored` has written, if `next` goes on from it. Both must be of one applicationId.
// What only one of them knows, such as partition counts or expressions, is not compared. `unmissed` are stores that an
// earlier version removed, and whose inputs have not moved since.
Change compare(const TopologyDescription& stored, const TopologyDescription& next,
               const std::set<std::string>& unmissed = {});

// The refusal of that change.
std::optional<std::string> why_incompatible(const TopologyDescription& stored, const TopologyDescription& next);

// How the tasks differ, or nothing if both versions have the same. Ignores partition counts.
std::optional<std::string> why_other_tasks(const TopologyDescription& running, const TopologyDescription& next);

}  // namespace millrace::api
