#pragma once

#include <set>
#include <string>

#include "common/api/compatibility.h"

// What an app's record remembers of its stores from one version to the next.
namespace millrace::api {

// `next`, with each store's lineage once `change` has been made. A store that starts anew gets a name on the broker and
// the disk that no other has had, so no old state is ever deleted or mistaken for its own. `generation` is the
// record's. Where nothing is stored, the lineage stays as it is.
TopologyDescription with_lineage(const TopologyDescription& stored, TopologyDescription next, const Change& change,
                                 const std::string& generation);

// `next`, which has its lineage, with all that `stored` has to say of earlier versions.
TopologyDescription with_past(const TopologyDescription& stored, TopologyDescription next);

// The stores that `recorded`, a result of `with_past`, has begun to leave behind, wholly or in some field. They get a
// Lineage::left_at.
std::set<std::string> stores_left_behind(const TopologyDescription& stored, const TopologyDescription& recorded);

}  // namespace millrace::api
