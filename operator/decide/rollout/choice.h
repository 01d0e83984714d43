#pragma once

#include <optional>
#include <string>

#include "operator/decide/manifest/change.h"
#include "operator/model/observed.h"
#include "operator/model/version.h"
#include "operator/resources/pods.h"

// Which version an app's workers should run.
namespace millrace::op {

struct Choice {
  Version version;
  PodInputs inputs;
  Json pod;  // The template.
  Release release;
  std::string attempt;  // What to record, should it fail to start.
  std::string retry;
  std::optional<Fault> held_back;  // Why this is the stable release, and not the present manifest.
};

// The present manifest, unless it would misread the stored state or has failed to start. The last one that ran then
// goes on, with the present manifest's safeguards. `present` is empty when the manifest is invalid or refused; the
// version in use then stands in for it. The result is empty when none may run. `discards_state` is for an app that is
// about to be reset. Forgets `rollout.held` once something else is asked for.
std::optional<Choice> choose_version(const Observed& observed, std::optional<Version> present, bool discards_state,
                                     RolloutStatus& rollout);

}  // namespace millrace::op
