#include "operator/decide/tenancy/admission.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/api/login_rules.h"
#include "operator/decide/tenancy/claims.h"
#include "operator/decide/tenancy/defaults.h"
#include "operator/decide/tenancy/policy.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxBrokers = 64;       // In a manifest.
constexpr std::size_t kMaxHeldBrokers = 256;  // Over an app's life. Beyond it, only the present ones are held.
constexpr std::string_view kNoPolicy = "NoPolicy";

constexpr std::size_t kMaxFindingsBytes = 4096;

void note(Breaches& breaches, const Policy& policy, const std::string& lines) {
  std::string& noted = breaches[policy.name];
  noted += (noted.empty() || lines.empty() ? "" : "\n") + lines;
}

// The governing one first.
std::vector<const Policy*> policies_of(const Screening& screening) {
  std::vector<const Policy*> policies;
  if (screening.policy) policies.push_back(&*screening.policy);
  for (const Policy& trial : screening.trials) policies.push_back(&trial);
  return policies;
}

std::string findings(const Screening& screening, const Breaches& breaches) {
  std::string lines;
  for (const Policy* policy : policies_of(screening)) {
    const auto breach = breaches.find(policy->name);
    if (!policy->audits || breach == breaches.end() || breach->second.empty()) continue;
    lines += (lines.empty() ? "" : "\n") + breach->second;
  }
  return lines.empty() ? lines : clip(lines, kMaxFindingsBytes);
}

// Says where the app asks for a token that the API server would take, which no policy can allow. Empty if nowhere.
std::string api_token_request(const spec::StreamApp& app, const std::vector<std::string>& api_audiences) {
  const auto check = [&](const char* field, const std::string& audience) {
    if (audience.empty() || std::ranges::find(api_audiences, audience) == api_audiences.end()) return std::string();
    return fmt::format(
        "{}: a token for the audience {} would open this cluster's Kubernetes API; use another audience, or a Secret",
        field, audience);
  };
  std::string found;
  if (app.kafka.sasl) found = check("spec.kafka.sasl", spec::account_token_audience(*app.kafka.sasl));
  if (found.empty() && app.schema_registry && app.schema_registry->oauth) {
    found = check("spec.schemaRegistry.oauth", spec::account_token_audience(*app.schema_registry->oauth));
  }
  return found;
}

void apply_quota(Admission& admission, const Policy& policy, const Standing& standing) {
  if (!policy.max_workers) return;
  const int after_older = *policy.max_workers - standing.older_apps_workers;
  const int room = after_older - standing.newer_apps_workers;
  const int limit = std::max({0, room, std::min(standing.own_workers, after_older)});
  const std::string quota =
      fmt::format("the StreamAppPolicy {} allows this namespace {} workers", policy.name, *policy.max_workers);
  if (!policy.audits) {
    admission.worker_limit = limit;
    admission.quota_note =
        fmt::format("{}, and its other apps have {}", quota, standing.older_apps_workers + standing.newer_apps_workers);
  } else if (standing.own_workers > limit) {
    note(admission.breaches, policy, fmt::format("spec.replicas: {}, which leaves this app {}", quota, limit));
  }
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

bool Screening::has_quota() const {
  return std::ranges::any_of(policies_of(*this), [](const Policy* each) { return each->max_workers.has_value(); });
}

Screening screen(const Json& app, std::optional<Policy> policy, bool policy_required, InspectTopology inspect,
                 const std::vector<std::string>& api_audiences) {
  Screening screening{.policy = std::move(policy), .api_audiences = api_audiences};
  if (!screening.policy && policy_required) {
    screening.refusal = Fault{std::string(kNoPolicy),
                              "no StreamAppPolicy selects this namespace, and apps here need one; ask the cluster's "
                              "administrators"};
    return screening;
  }
  spec::Parsed parsed = spec::parse_api_object(to_text(app));
  if (!parsed.problems.empty()) return screening;
  std::string forbidden;
  if (screening.policy) {
    const std::string breach = violations(*screening.policy, parsed.app, inspect);
    note(screening.breaches, *screening.policy, breach);
    if (!screening.policy->audits) forbidden = breach;
  }
  if (broker_addresses(parsed.app.kafka.bootstrap_servers).size() > kMaxBrokers) {
    forbidden = fmt::format("spec.kafka.bootstrapServers: names more than {} brokers; a few are enough", kMaxBrokers);
  }
  if (forbidden.empty()) forbidden = api_token_request(parsed.app, api_audiences);
  if (forbidden.empty()) {
    screening.app = std::move(parsed.app);
  } else {
    screening.refusal = Fault{"PolicyViolation", forbidden};
  }
  return screening;
}

void add_trials(Screening& screening, const Json& app, std::vector<Policy> trials, InspectTopology inspect) {
  screening.trials = std::move(trials);
  for (const Policy& trial : screening.trials) {
    const spec::Parsed parsed = spec::parse_api_object(to_text(with_defaults(app, trial)));
    if (parsed.problems.empty()) {
      note(screening.breaches, trial, violations(trial, parsed.app, inspect));
    } else if (screening.app) {
      note(
          screening.breaches, trial,
          fmt::format("with the defaults of the StreamAppPolicy {}: {}", trial.name, spec::to_string(parsed.problems)));
    }
  }
}

void add_workers_findings(Screening& screening, const std::vector<Worker>& workers) {
  if (!screening.app || screening.app->image.empty()) return;
  api::TopicUse topics;
  std::string refusal;
  for (const Worker& worker : workers) {
    if (worker.fault && worker.fault->reason == "PolicyViolation") refusal = worker.fault->message;
    if (!worker.report) continue;
    topics.read.insert(worker.report->topics.read.begin(), worker.report->topics.read.end());
    topics.written.insert(worker.report->topics.written.begin(), worker.report->topics.written.end());
    topics.called.insert(worker.report->topics.called.begin(), worker.report->topics.called.end());
  }
  for (const Policy* policy : policies_of(screening)) {
    const std::string why = api::why_forbidden(topics, topic_policies(*policy, /*with_calls=*/true))
                                .value_or(policy->audits ? "" : refusal);
    const auto known = screening.breaches.find(policy->name);
    const bool is_new = known == screening.breaches.end() || known->second.find(why) == std::string::npos;
    if (!why.empty() && is_new) note(screening.breaches, *policy, "spec.image: " + why);
  }
}

std::string audit_findings(const Screening& screening) { return findings(screening, screening.breaches); }

Admission admit(const Screening& screening, const Standing& standing) {
  Admission admission{.refusal = screening.refusal,
                      .breaches = screening.breaches,
                      .policy = screening.policy,
                      .api_audiences = screening.api_audiences};
  settle_claim(admission, standing);
  admission.status.claimed_brokers = admission.claim->held;
  for (const Policy* policy : policies_of(screening)) apply_quota(admission, *policy, standing);
  admission.status.audit = findings(screening, admission.breaches);
  if (const std::optional<Policy>& policy = screening.policy) {
    admission.worker_policy = worker_policy(*policy, !screening.app || !screening.app->image.empty());
    admission.status.policy = policy->name;
  }
  return admission;
}

bool may_run(const Admission& admission, const spec::StreamApp& version, InspectTopology inspect) {
  if (admission.refusal && admission.refusal->reason == kNoPolicy) return false;
  const bool enforced = admission.policy && !admission.policy->audits;
  if (enforced && !violations(*admission.policy, version, inspect).empty()) return false;
  if (!api_token_request(version, admission.api_audiences).empty()) return false;
  if (!admission.claim) return true;
  const std::vector<std::string> brokers = broker_addresses(version.kafka.bootstrap_servers);
  return version.application_id == admission.claim->application_id &&
         std::all_of(brokers.begin(), brokers.end(),
                     [&](const std::string& broker) { return admission.claim->held.contains(broker); });
}

}  // namespace millrace::op
