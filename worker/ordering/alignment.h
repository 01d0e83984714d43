#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "worker/ordering/view.h"

// Keeps the writers of a sorted topic together in event time, since whatever one sends ahead of the others must wait.
// It goes by bytes and not by time, so it holds up no backlog that is being read evenly.
namespace millrace::ordering {

// How far one task is ahead of the watermarks of the topics that it writes.
class Lead {
 public:
  Lead(const topology::Subtopology& subtopology, std::string task);

  // `sent_bytes` is the total so far.
  void committed(const topology::EventTimeProgress& progress, std::uint64_t sent_bytes);
  void observe(const View& view);
  // The last two commits do not count, since no watermark can follow sooner. Nor does the one that the watermark is in:
  // it may be nearly through. 0 for a task that holds a watermark back.
  [[nodiscard]] std::uint64_t bytes() const;

 private:
  struct Sent {
    std::uint64_t commit = 0;
    std::uint64_t bytes = 0;
    std::map<std::uint32_t, Millis> promises;
  };

  std::string task_;
  std::map<std::uint32_t, std::string> topics_;
  std::deque<Sent> ahead_;
  std::uint64_t commits_ = 0;
  std::uint64_t sent_bytes_ = 0;
  bool is_slowest_ = false;
};

// What a thread's tasks may have sent ahead between them.
inline constexpr std::uint64_t kMaxLeadBytes = std::uint64_t{16} << 20U;

// The tasks that are further ahead than this pause. It shares kMaxLeadBytes out, and gives what some leave to the rest.
std::uint64_t most_lead_for_each(std::vector<std::uint64_t> leads);

}  // namespace millrace::ordering
