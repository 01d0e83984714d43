#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

#include "common/kafka/wire/fetch_messages.h"

namespace millrace::kafka::wire {

// Lets a broker remember the partitions of a fetch that is repeated, so that requests and responses name only those
// that have changed (KIP-227). It is for one request at a time.
class FetchSession {
 public:
  // A broker has room for few sessions, and with fewer partitions one saves it next to nothing.
  static constexpr std::size_t kLeastPartitions = 8;

  // Turns a request that lists all its partitions into the next one of the session.
  void shorten(FetchRequest& request);

  void answered(const FetchResponse& response);
  // The broker may or may not have got the request.
  void failed() { epoch_ = 0; }

 private:
  std::int32_t id_ = 0;
  std::int32_t epoch_ = 0;  // At 0, the next request lists everything, and replaces the session.
  std::map<Partition, FetchPosition> known_;
};

}  // namespace millrace::kafka::wire
