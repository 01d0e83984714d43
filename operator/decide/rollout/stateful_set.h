#pragma once

#include "operator/decide/rollout/choice.h"
#include "operator/decide/rollout/steps.h"
#include "operator/model/actions.h"
#include "operator/model/observed.h"

namespace millrace::op {

// An app's StatefulSet as it was observed, and the writes that change it.
class WorkerSet {
 public:
  // `observed` must outlive this.
  explicit WorkerSet(const Observed& observed);

  [[nodiscard]] bool exists() const { return object_ != nullptr; }
  [[nodiscard]] bool is_going_or_gone() const { return !exists() || is_being_deleted(*object_); }
  [[nodiscard]] bool has_spare() const { return has_spare_; }
  [[nodiscard]] int replicas() const { return replicas_; }  // With the spare.

  // Fills in how the set differs from `choice`: `template_applied`, `template_noticed` and `new_claims`.
  void compare(const Choice& choice, Fleet& fleet) const;

  // Changes the number of pods and nothing else.
  void resize(int replicas, bool spare, Actions& actions) const;

  // Writes the set, and once that is up to date, deletes the pods that are to be replaced.
  void take_steps(const Choice& choice, const Fleet& fleet, const Steps& steps, Actions& actions) const;

 private:
  const Observed& observed_;
  const Json* object_;  // Null when there is none.
  bool has_spare_;
  int replicas_;
};

}  // namespace millrace::op
