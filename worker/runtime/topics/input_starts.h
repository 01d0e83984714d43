#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/kafka/admin.h"
#include "worker/assignment/app_record.h"
#include "worker/plan/layout.h"

// `startFrom` holds for the partitions that a source has when the app first reads it, and counts from that moment. Any
// later partition is read from its beginning, since all that it holds is news.
namespace millrace::runtime {

using FirstReads = std::map<std::string, assignment::FirstRead>;

// An entry for each input of `layout` that does not start at the beginning: the `recorded` one, or else one of `now`.
// It asks the broker only for the latter. Throws kafka::Error.
FirstReads first_reads(kafka::ClusterQueries& admin, const topology::Layout& layout, const FirstReads& recorded,
                       Millis now);

// Where partitions with no committed offset start: at the first record with that timestamp or a later one, or for
// nothing at their beginning. Those that start as InputTopic::start_latest says are left out. Throws TryAgain while a
// time has yet to come, since no offset can stand for it.
std::map<kafka::Partition, std::optional<Millis>> start_times(const topology::Layout& layout, const FirstReads& reads,
                                                              const std::map<std::string, kafka::TopicIdentity>& topics,
                                                              Millis now);

// For AppTopics::start_offsets. Throws kafka::Error.
kafka::Offsets start_offsets(kafka::Admin& admin, const std::map<kafka::Partition, std::optional<Millis>>& times);

}  // namespace millrace::runtime
