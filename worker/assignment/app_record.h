#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/api/topology_description.h"

namespace millrace::assignment {

// What a source that does not start at the beginning found when the app first read it. Partitions that came later are
// read from their beginning.
struct FirstRead {
  std::int64_t at_ms = 0;
  std::map<std::string, int> partitions;  // By topic.
  std::map<std::string, std::string> topic_ids;
  bool operator==(const FirstRead&) const = default;
};

// The stores without a changelog that a rewind or a clone has left in the object store, as the savepoint had them.
struct SeededStores {
  std::map<std::string, std::string> subtopologies;            // By storage name: where the store was then.
  std::map<std::string, std::map<int, std::int64_t>> offsets;  // By topic and partition: where the app's inputs stood.
  bool operator==(const SeededStores&) const = default;
};

// What an app has recorded of itself. A name is recorded before the thing is made, and stays until a reset or cleanup
// has removed the thing.
struct AppRecord {
  std::int64_t revision = 0;  // One more at each write; 0 before the first.
  std::string generation;     // New at each reset. Local state of another one is never used.
  // The version that was last let in, with the stores and own topics of earlier ones too.
  api::TopologyDescription description;
  std::set<std::string> subtopologies;     // Of any version. They name the folders of its snapshots.
  std::set<std::string> canonical_stores;  // The other stores of `description` hold their keys as they were spelt.
  std::set<std::string> snapshot_urls;
  std::string unfinished;  // "reset" or "cleanup" from that command's first change to its last. No worker runs then.
  std::string last_reset;  // The id that the last finished reset was given.
  std::map<std::string, FirstRead> first_reads;  // By the name of a topic or a pattern.
  std::string cloned_from;  // APPLICATION_ID/NAME of the savepoint that the app began with. It outlasts resets.
  SeededStores seeded;
  // In its place, in the record of an earlier Millrace: the tasks that have such stores, each with the sum of its input
  // offsets.
  std::map<std::string, std::int64_t> seeds;
  std::string topology;  // That version's spec.topology as JSON; empty for C++, and from an earlier Millrace.
  // Workers run that version only to empty these sub-topologies' repartition topics, so that the next one may start.
  std::set<std::string> finishing;
  // The offsets up to which they read the users' topics meanwhile, by partition, so that all stop at one event time.
  std::map<std::string, std::vector<std::int64_t>> finishing_ends;
  bool operator==(const AppRecord&) const = default;
};

}  // namespace millrace::assignment
