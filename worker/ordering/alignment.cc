#include "worker/ordering/alignment.h"

#include <algorithm>

#include "worker/ordering/history.h"

namespace millrace::ordering {

Lead::Lead(const topology::Subtopology& subtopology, std::string task) : task_(std::move(task)) {
  for (const topology::Lane& lane : subtopology.lanes) {
    for (const std::string& topic : lane.feeds) topics_[topology::progress_id(topic)] = topic;
  }
}

void Lead::committed(const topology::EventTimeProgress& progress, std::uint64_t sent_bytes) {
  ++commits_;
  if (progress.promises.empty() || std::exchange(sent_bytes_, sent_bytes) == sent_bytes) return;
  remember(ahead_, {commits_, sent_bytes, progress.promises});
}

void Lead::observe(const View& view) {
  is_slowest_ =
      std::ranges::any_of(topics_, [&](const auto& topic) { return view.topics.at(topic.second).held_by == task_; });
  const auto has_passed = [&](const auto& promise) {
    return promise.second - 1 <= view.topics.at(topics_.at(promise.first)).watermark;
  };
  while (!ahead_.empty() && std::ranges::all_of(ahead_.front().promises, has_passed)) ahead_.pop_front();
}

std::uint64_t Lead::bytes() const {
  const auto counted =
      std::find_if(ahead_.rbegin(), ahead_.rend(), [this](const Sent& sent) { return sent.commit + 2 <= commits_; });
  return is_slowest_ || counted == ahead_.rend() ? 0 : counted->bytes - ahead_.front().bytes;
}

std::uint64_t most_lead_for_each(std::vector<std::uint64_t> leads) {
  std::ranges::sort(leads);
  std::uint64_t left = kMaxLeadBytes;
  for (std::size_t index = 0; index < leads.size(); left -= leads[index++]) {
    const std::uint64_t share = left / (leads.size() - index);
    if (leads[index] > share) return share;
  }
  return kMaxLeadBytes;
}

}  // namespace millrace::ordering
