#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/api/topic_policy.h"
#include "worker/assignment/snapshot_duty.h"
#include "worker/engine/processors/tables.h"
#include "worker/runtime/config/status.h"
#include "worker/server/queries.h"
#include "worker/server/steps.h"

// Between the text of the routes and the values behind them. Nothing here does I/O.
namespace millrace::server {

// `description` is a JSON object.
std::string status_json(const runtime::WorkerStatus& status, std::string_view description,
                        const api::TopicUse& topics = {}, const Steps& steps = {});
std::string snapshots_json(const assignment::SnapshotSummary& summary);
std::string error_json(std::string_view message);

// `key` is the one in the path, if there is one. Throws BadQuery.
Query parse_query(const processors::StoreSpec& store, std::optional<std::string_view> key,
                  const std::map<std::string, std::string>& parameters);

// These throw expr::ValueError for stored bytes that the store's formats cannot read.
// A stored value without the working state that some aggregates keep beside their results.
std::string visible_bytes(const processors::StoreSpec& store, std::string_view stored);
std::string page_json(const processors::StoreSpec& store, const QueryPage& page);
// The first row alone, with the page's lag.
std::string row_json(const processors::StoreSpec& store, const QueryPage& page);
std::string missing_key_json(const QueryPage& page);

// Of {"count": N}. Throws BadQuery.
int parse_standby_count(std::string_view body);

// Of {"waitMs": N}. Throws BadQuery.
Millis parse_successor_wait(std::string_view body);

// Checks the name, and reads `keep` and `consistent`, which are false by default. Throws BadQuery.
assignment::SnapshotRequest parse_snapshot_request(std::string_view name, std::string_view body);

}  // namespace millrace::server
