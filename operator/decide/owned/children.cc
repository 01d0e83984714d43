#include "operator/decide/owned/children.h"

#include <utility>

#include "operator/decide/manifest/check.h"
#include "operator/decide/tenancy/admission.h"
#include "operator/resources/children.h"
#include "operator/resources/compare.h"
#include "operator/resources/labels.h"

namespace millrace::op {

const Json* find_stateful_set(const Observed& observed) {
  return find_child(observed.app, observed.stateful_sets, app_name(observed.app));
}

std::string version_in_use(const Observed& observed) {
  const Json* set = find_stateful_set(observed);
  return set == nullptr ? observed.status.version : annotation(at(*set, "spec.template"), kVersion);
}

std::optional<Version> stored_version(const Observed& observed, const std::string& id) {
  const Json& app = observed.app;
  const Json* config_map = find_child(app, observed.config_maps, config_map_name(app, id));
  if (config_map == nullptr) return std::nullopt;
  std::optional<Version> version = earlier_version(manifest_in(*config_map), app, observed.inspect_topology);
  return version && may_run(observed.admission, version->app, observed.inspect_topology) ? version : std::nullopt;
}

void create_once(Actions& actions, const Json& app, const Resource& resource, const std::vector<Json>& existing,
                 Json wanted) {
  if (find_child(app, existing, text_at(wanted, "metadata.name")) != nullptr) return;
  actions.writes.push_back({Write::Verb::kCreate, resource, std::move(wanted)});
}

void keep_up_to_date(Actions& actions, const Json& app, const Resource& resource, const std::vector<Json>& existing,
                     const Json& wanted) {
  const Json* actual = find_child(app, existing, text_at(wanted, "metadata.name"));
  if (actual != nullptr && (is_being_deleted(*actual) || is_up_to_date(*actual, wanted))) return;
  actions.writes.push_back({actual == nullptr ? Write::Verb::kApplyNew : Write::Verb::kApply, resource, wanted});
}

void add_event(Actions& actions, const Observed& observed, const Event& event) {
  actions.events.push_back(event_object(observed.app, event, observed.now));
}

}  // namespace millrace::op
