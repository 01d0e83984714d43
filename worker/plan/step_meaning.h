#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/api/topology_description.h"
#include "worker/plan/logical_plan.h"

// What one step has to do with the meaning of stored state. Its words and checksums are recorded with the app and
// compared with those of later versions, so changing them needs a new api::kMeaningVersion.
namespace millrace::topology {

struct StepMeaning {
  // These three are for a step that has a store.
  api::Meaning::Role role = api::Meaning::Role::kHistory;
  std::string words;
  std::map<std::string, api::FieldMeaning> fields;

  std::string settings;     // All else that decides its results, apart from its expressions.
  std::string expressions;  // As text. Not those of `fields`.
};

StepMeaning meaning_of(const LogicalPlan& plan, const Node& node);

std::string checksum(std::string_view text);

}  // namespace millrace::topology
