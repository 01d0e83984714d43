#include "operator/decide/tenancy/admission.h"

#include <fmt/format.h>

#include <algorithm>

#include "operator/decide/tenancy/claims.h"
#include "operator/decide/tenancy/policy.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxBrokers = 64;       // In a manifest.
constexpr std::size_t kMaxHeldBrokers = 256;  // Over an app's life. Beyond it, only the present ones are held.
constexpr std::string_view kNoPolicy = "NoPolicy";

void apply_quota(Admission& admission, const Policy& policy, const Standing& standing) {
  if (!policy.max_workers) return;
  const int after_older = *policy.max_workers - standing.older_apps_workers;
  const int room = after_older - standing.newer_apps_workers;
  admission.worker_limit = std::max({0, room, std::min(standing.own_workers, after_older)});
  admission.quota_note =
      fmt::format("the StreamAppPolicy {} allows this namespace {} workers, and its other apps have {}", policy.name,
                  *policy.max_workers, standing.older_apps_workers + standing.newer_apps_workers);
}

void settle_claim(Admission& admission, const Standing& standing) {
  Claim& claim = admission.claim.emplace(standing.claim);
  // Two apps can hold the same claim if operators that watched different namespaces admitted them. The older keeps it.
  for (const Claim& rival : standing.rivals) {
    if (!is_older(rival, claim)) continue;
    std::erase_if(claim.held, [&](const std::string& broker) { return rival.held.contains(broker); });
  }
  if (claim.wanted.empty()) return;
  if (const std::optional<std::string> why = contest(standing.claim, standing.rivals)) {
    admission.refusal = Fault{"ApplicationIdTaken", *why};
    return;
  }
  claim.held.insert(claim.wanted.begin(), claim.wanted.end());
  if (claim.held.size() > kMaxHeldBrokers) claim.held = claim.wanted;
}

}  // namespace

Screening screen(const Json& app, std::optional<Policy> policy, bool policy_required, InspectTopology inspect) {
  Screening screening{.policy = std::move(policy)};
  if (!screening.policy && policy_required) {
    screening.refusal = Fault{std::string(kNoPolicy),
                              "no StreamAppPolicy selects this namespace, and apps here need one; ask the cluster's "
                              "administrators"};
    return screening;
  }
  spec::Parsed parsed = spec::parse_api_object(to_text(app));
  if (!parsed.problems.empty()) return screening;
  std::string forbidden = screening.policy ? violations(*screening.policy, parsed.app, inspect) : "";
  if (broker_addresses(parsed.app.kafka.bootstrap_servers).size() > kMaxBrokers) {
    forbidden = fmt::format("spec.kafka.bootstrapServers: names more than {} brokers; a few are enough", kMaxBrokers);
  }
  if (forbidden.empty()) {
    screening.app = std::move(parsed.app);
  } else {
    screening.refusal = Fault{"PolicyViolation", forbidden};
  }
  return screening;
}

Admission admit(const Screening& screening, const Standing& standing) {
  Admission admission{.refusal = screening.refusal, .policy = screening.policy};
  settle_claim(admission, standing);
  admission.status.claimed_brokers = admission.claim->held;
  if (const std::optional<Policy>& policy = screening.policy) {
    apply_quota(admission, *policy, standing);
    admission.worker_policy = worker_policy(*policy);
    admission.status.policy = policy->name;
  }
  return admission;
}

bool may_run(const Admission& admission, const spec::StreamApp& version, InspectTopology inspect) {
  if (admission.refusal && admission.refusal->reason == kNoPolicy) return false;
  if (admission.policy && !violations(*admission.policy, version, inspect).empty()) return false;
  if (!admission.claim) return true;
  const std::vector<std::string> brokers = broker_addresses(version.kafka.bootstrap_servers);
  return version.application_id == admission.claim->application_id &&
         std::all_of(brokers.begin(), brokers.end(),
                     [&](const std::string& broker) { return admission.claim->held.contains(broker); });
}

}  // namespace millrace::op
