#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/model/json.h"
#include "operator/model/tenancy.h"

// One app owns an applicationId on a Kafka cluster. Two would share a group and changelogs, and fence each other.
namespace millrace::op {

std::string application_id_of(const Json& app);

// The claim that the app's stored status records. It wants nothing yet.
Claim recorded_claim(const Json& app, const TenancyStatus& stored);

bool is_older(const Claim& one, const Claim& other);

// Whether it takes cluster ids to tell if the two claims collide, since one cluster can have many addresses.
bool needs_cluster_ids(const Claim& one, const Claim& other);

// Why the app cannot have what it wants, or nothing. A claim that was granted beats one that was not, however old its
// app; between equals the older app wins.
std::optional<std::string> contest(const Claim& claim, const std::vector<Claim>& rivals);

}  // namespace millrace::op
