#include "operator/decide/rollout/choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "operator/decide/owned/children.h"
#include "operator/decide/owned/pod_inputs.h"
#include "operator/decide/owned/workers.h"
#include "operator/decide/rollout/safeguards.h"
#include "operator/model/encoding.h"
#include "operator/resources/children.h"
#include "operator/resources/labels.h"

namespace millrace::op {
namespace {

Choice choice_of(const Observed& observed, Version version, const std::string& default_image) {
  Choice choice{.version = std::move(version),
                .inputs = {.token = app_token(observed.app, observed.secrets).value_or(observed.fresh_token),
                           .default_image = default_image,
                           .secret_digests = observed.secret_digests}};
  choice.inputs = with_platform_inputs(std::move(choice.inputs), observed, choice.version);
  choice.pod = pod_template(observed.app, choice.version, choice.inputs);
  choice.release = {choice.version.id, choice.version.app.image.empty() ? default_image : ""};
  choice.retry = short_hash(annotation(observed.app, kRetry));
  choice.attempt = short_hash(annotation(choice.pod, kRevision) + choice.retry);
  return choice;
}

std::string image_for(const Observed& observed, const Version& version, const RolloutStatus& rollout) {
  // A new operator is no reason to try a version again.
  const bool is_held = rollout.held && rollout.held->release.version == version.id;
  if (is_held && !observed.kept_template.is_null()) return rollout.held->release.image;
  const Json& kept = at(observed.kept_template, "spec.containers");
  const bool keeps = annotation(observed.kept_template, kVersion) == version.id && kept.is_array() && !kept.empty();
  return keeps ? text_at(kept.front(), "image") : observed.default_image;
}

// The one whose state is stored: the stable one, unless a later one has run without ever becoming that.
Release last_to_run(const Observed& observed, const RolloutStatus& rollout) {
  const std::string in_use = version_in_use(observed);
  const Release& stable = rollout.stable->release;
  if (rollout.held || in_use == stable.version) return stable;
  const std::vector<Worker> workers = find_workers(app_name(observed.app), observed.pods, observed.reports);
  const auto has_run = [&](const Worker& worker) { return worker.version == in_use && may_have_run(worker); };
  const std::optional<Version> version =
      std::ranges::any_of(workers, has_run) ? stored_version(observed, in_use) : std::nullopt;
  if (!version) return stable;
  return {in_use, version->app.image.empty() ? image_for(observed, *version, rollout) : ""};
}

}  // namespace

std::optional<Choice> choose_version(const Observed& observed, std::optional<Version> present, bool discards_state,
                                     RolloutStatus& rollout) {
  if (!present) present = stored_version(observed, version_in_use(observed));
  if (!present) return std::nullopt;
  const std::string image = image_for(observed, *present, rollout);
  Choice asked = choice_of(observed, *std::move(present), image);
  if (rollout.held && (discards_state || rollout.held->attempt != asked.attempt)) rollout.held.reset();
  if (discards_state || !rollout.stable) return asked;
  const Release release = last_to_run(observed, rollout);
  if (release == asked.release) return asked;

  // A change that has begun was judged against what ran then.
  const bool is_judged = asked.retry != rollout.stable->retry || version_in_use(observed) == asked.version.id;
  std::optional<Version> stable = stored_version(observed, release.version);
  if (!stable) return asked;
  std::optional<Fault> held_back;
  if (rollout.held) {
    held_back = {
        rollout.held->reason == "IncompatibleState" ? "IncompatibleState" : "RolledBack",
        fmt::format(
            "version {} could not start ({}): {}\nWorkers keep the last version that ran. Correct the manifest, "
            "or give the annotation {} a new value to try again.",
            asked.version.id, rollout.held->reason, rollout.held->message, kRetry)};
  } else if (const auto why = is_judged ? std::nullopt : why_refused(*stable, asked.version)) {
    held_back = {"IncompatibleState", *why +
                                          "\nWorkers keep the last version that ran. With a new spec.reprocess.id, "
                                          "the change is made and the state is built anew."};
  }
  if (!held_back) return asked;
  Fallback fallback = fallback_to(observed, release.version, asked.version);
  if (!fallback.version) return asked;
  Choice kept = choice_of(observed, *std::move(fallback.version), release.image);
  if (kept.release == asked.release) return asked;
  if (!fallback.kept.empty()) held_back->message += "\nThey have the new " + fallback.kept + " all the same.";
  kept.held_back = std::move(held_back);
  return kept;
}

}  // namespace millrace::op
