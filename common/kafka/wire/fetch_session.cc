#include "common/kafka/wire/fetch_session.h"

#include <limits>
#include <utility>

namespace millrace::kafka::wire {

void FetchSession::shorten(FetchRequest& request) {
  if (id_ == 0 && request.partitions.size() < kLeastPartitions) return;
  request.session_id = id_;
  request.session_epoch = epoch_;
  if (epoch_ == 0) known_.clear();
  std::map<Partition, FetchPosition> wanted;
  std::erase_if(request.partitions, [&](const auto& each) {
    auto known = known_.extract(each.first);
    if (!known) return !wanted.insert(each).second;
    const bool unchanged = std::exchange(known.mapped(), each.second) == each.second;
    wanted.insert(std::move(known));
    return unchanged;
  });
  for (const auto& [partition, position] : known_) request.forgotten.push_back(partition);
  known_ = std::move(wanted);
}

void FetchSession::answered(const FetchResponse& response) {
  if (response.error == kFetchSessionNotFound) id_ = 0;
  if (response.error != kNoError) return failed();
  // A broker that has no room answers with none.
  id_ = response.session_id;
  epoch_ = id_ == 0 ? 0 : (epoch_ % std::numeric_limits<std::int32_t>::max()) + 1;
}

}  // namespace millrace::kafka::wire
