#include "operator/decide/owned/network_policy.h"

#include <optional>
#include <utility>

#include "operator/resources/children.h"
#include "operator/resources/compare.h"

namespace millrace::op {

void add_network_policy(const Observed& observed, std::vector<Write>& writes) {
  const Json& app = observed.app;
  if (is_being_deleted(app)) return;
  const Json* actual = find_child(app, observed.network_policies, name_of(app).name);
  const bool exists = actual != nullptr;
  const std::optional<Policy>& policy = observed.admission.policy;
  if (!policy || !policy->network_policy.is_object()) {
    if (exists) writes.insert(writes.begin(), Write{Write::Verb::kDelete, kNetworkPolicies, *actual});
    return;
  }
  if (observed.stateful_sets.empty() && writes.empty()) return;
  Json wanted = network_policy(app, policy->network_policy, observed.operator_namespace);
  if (exists && is_up_to_date(*actual, wanted)) return;
  const Write::Verb verb = exists ? Write::Verb::kApply : Write::Verb::kApplyNew;
  // A refused app's writes only stop its workers, which nothing may hold up.
  writes.insert(observed.admission.refusal ? writes.end() : writes.begin(),
                Write{verb, kNetworkPolicies, std::move(wanted)});
}

}  // namespace millrace::op
