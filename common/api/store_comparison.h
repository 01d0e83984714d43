#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "common/api/compatibility.h"

// The part of `compare` that is about stores.
namespace millrace::api {

// In Meaning::step, a store's retention follows this if the store has it in its keys on the disk, and has no changelog
// from which to write them anew.
inline constexpr std::string_view kBeforeRetention = ", with a retention of ";

// Those of the version that was last let in. An app's record also describes the stores of earlier ones.
std::set<std::string> live_stores(const TopologyDescription& description);

// Whether both know the same kinds of step, and where both can see them, the same expressions.
bool same_recipe(const Recipe& one, const Recipe& other);

// Whether a store gains or loses one of its `fields`.
bool has_other_fields(const Store& stored, const Store& next);

// As Change::stores.
std::map<std::string, StoreChange> compare_stores(const TopologyDescription& stored, const TopologyDescription& next,
                                                  const std::set<std::string>& unmissed);

}  // namespace millrace::api
