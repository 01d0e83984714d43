#include "operator/decide/tenancy/claims.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

namespace millrace::op {
namespace {

bool overlap(const std::set<std::string>& one, const std::set<std::string>& other) {
  return std::any_of(one.begin(), one.end(), [&](const std::string& broker) { return other.contains(broker); });
}

// Whether it is on the cluster that it wants already.
bool is_incumbent(const Claim& claim) { return overlap(claim.wanted, claim.held); }

// `cluster_id` is that of the wanted brokers, which need not be those where the app runs now.
bool has_known_cluster(const Claim& claim) {
  return !claim.cluster_id.empty() && (claim.held.empty() || is_incumbent(claim));
}

std::optional<std::string> contest_with(const Claim& claim, const Claim& rival) {
  const auto taken = [&] {
    return fmt::format(
        "the StreamApp {} has the applicationId {} on this Kafka cluster; create this app anew with another "
        "spec.applicationId, or delete that one",
        rival.app.to_string(), claim.application_id);
  };
  if (overlap(claim.wanted, rival.held) && (!is_incumbent(claim) || is_older(rival, claim))) return taken();
  if (std::includes(claim.held.begin(), claim.held.end(), claim.wanted.begin(), claim.wanted.end()))
    return std::nullopt;

  const bool waits_longer = !rival.wanted.empty() && is_older(rival, claim) && !is_incumbent(claim);
  if (rival.held.empty() && !waits_longer) return std::nullopt;
  if (!needs_cluster_ids(claim, rival)) {
    return waits_longer || overlap(claim.wanted, rival.held) ? std::optional(taken()) : std::nullopt;
  }
  if (claim.cluster_id.empty() || !has_known_cluster(rival)) {
    return fmt::format(
        "the StreamApp {} has the applicationId {} at other brokers, and {} have yet to say which cluster they are; "
        "this app starts if the clusters differ",
        rival.app.to_string(), claim.application_id, claim.cluster_id.empty() ? "this app's" : "those");
  }
  return claim.cluster_id == rival.cluster_id ? std::optional(taken()) : std::nullopt;
}

}  // namespace

std::string application_id_of(const Json& app) {
  const std::string given = text_at(app, "spec.applicationId");
  return given.empty() ? text_at(app, "metadata.namespace") + "." + text_at(app, "metadata.name") : given;
}

Claim recorded_claim(const Json& app, const TenancyStatus& stored) {
  return {.app = name_of(app),
          .created = text_at(app, "metadata.creationTimestamp"),
          .application_id = application_id_of(app),
          .held = stored.claimed_brokers};
}

bool is_older(const Claim& one, const Claim& other) {
  return std::tie(one.created, one.app) < std::tie(other.created, other.app);
}

bool needs_cluster_ids(const Claim& one, const Claim& other) {
  const auto is_empty = [](const Claim& claim) { return claim.wanted.empty() && claim.held.empty(); };
  return !is_empty(one) && !is_empty(other) && !overlap(one.wanted, other.wanted) && !overlap(one.wanted, other.held) &&
         !overlap(one.held, other.wanted);
}

std::optional<std::string> contest(const Claim& claim, const std::vector<Claim>& rivals) {
  // Holders first, so that the message names the app that runs.
  for (const bool holders : {true, false}) {
    for (const Claim& rival : rivals) {
      if (rival.held.empty() == holders) continue;
      if (std::optional<std::string> why = contest_with(claim, rival)) return why;
    }
  }
  return std::nullopt;
}

}  // namespace millrace::op
