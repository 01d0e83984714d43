#pragma once

#include <optional>
#include <set>
#include <string>

#include "common/api/compatibility.h"
#include "worker/assignment/protocol.h"
#include "worker/plan/layout.h"
#include "worker/runtime/config/options.h"

// How a version of an app enters the app's record, and what the record then means for other versions.
namespace millrace::runtime {

// Fills in the partition counts that the broker's topics give.
api::TopologyDescription with_partitions(api::TopologyDescription version,
                                         const assignment::TopologyFingerprint& fingerprint);

// `record` with `version` as the current one. It forgets no name, and its revision is unchanged.
assignment::AppRecord with_version(assignment::AppRecord record, const api::TopologyDescription& version,
                                   const WorkerOptions& options);

// For the record's own version. `taken_over` are the stores whose changelogs another program has written.
topology::KeyHistory key_history(const assignment::AppRecord& record, std::set<std::string> taken_over);

// For `version`, which may have renamed and added stores. `unmissed` is as api::compare takes it.
topology::KeyHistory history_for(const api::TopologyDescription& version, const assignment::AppRecord& record,
                                 const std::set<std::string>& unmissed = {}, std::set<std::string> taken_over = {});

// `record`, with each store that `change` keeps under its new name, and without those whose names go to other stores.
assignment::AppRecord under_new_names(assignment::AppRecord record, const api::Change& change);

// Throws TryAgain unless both keep and fill their stores alike.
void require_same_lineage(const api::TopologyDescription& planned, const api::TopologyDescription& wanted);

// `record` with the form of the keys in the layout's stores. Throws TryAgain if the layout was planned on another
// history, as when an earlier Millrace has started the app since.
assignment::AppRecord with_key_forms(assignment::AppRecord record, const topology::Layout& layout);

// Throws TryAgain while a reset or cleanup is unfinished.
void require_no_maintenance(const assignment::AppRecord& record);

// Throws TryAgain if a worker that was let in under `admitted` must not go on under `record`.
void require_still_admitted(const assignment::AppRecord& admitted, const assignment::AppRecord& record);

// As the record has it. Empty for an app without snapshots.
std::string snapshot_url(const WorkerOptions& options);

// Whether an app of this id could have made the topic. The record is only as trustworthy as whoever may write it.
bool has_own_name(const std::string& topic, const std::string& application_id);

}  // namespace millrace::runtime
