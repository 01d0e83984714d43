#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/kafka/cluster.h"
#include "worker/plan/graph.h"

// Which topics an app's patterns read. They are part of the topology fingerprint, so workers that have found different
// ones never process at the same time.
namespace millrace::runtime {

using Matches = std::map<std::string, std::set<std::string>>;  // By the pattern's name.

// Those that `layout` reads. Before Graph::reading, each pattern's one topic is its name.
Matches matches_in(const topology::Layout& layout);

// Those among `topics`, without internal ones. Throws TryAgain for a pattern that has none, for a topic that two
// patterns match, and for more than the limit.
Matches find_matches(const topology::Layout& layout, const std::string& application_id,
                     const std::set<std::string>& topics);

// Names a topic that has come or gone. Empty if there is none.
std::string describe_change(const Matches& before, const Matches& now);

// `graph` with the topics that its patterns match now; itself if it has none. Throws as `find_matches` does, and
// kafka::Error.
std::shared_ptr<const topology::Graph> with_matching_topics(kafka::ClusterQueries& admin,
                                                            std::shared_ptr<const topology::Graph> graph);

// Throws TryAgain if the patterns match other topics now than `layout` reads, and kafka::Error.
void require_same_matches(kafka::ClusterQueries& admin, const topology::Layout& layout,
                          const std::string& application_id);

}  // namespace millrace::runtime
