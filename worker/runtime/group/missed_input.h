#pragma once

#include <set>
#include <string>

#include "common/api/topology_description.h"
#include "common/kafka/admin.h"

// Whether a store that a version has left behind has missed anything since. If not, it may come back with its state,
// so undoing a change that never ran loses nothing. Both functions throw kafka::Error.
namespace millrace::runtime {

// For api::Lineage::left_at. The store must have a meaning.
std::string input_mark(kafka::Admin& admin, const api::Store& store, const std::string& application_id);

// As api::compare takes them, of those that `version` might want back.
std::set<std::string> unmissed_stores(kafka::Admin& admin, const api::TopologyDescription& stored,
                                      const api::TopologyDescription& version, const std::string& application_id);

}  // namespace millrace::runtime
