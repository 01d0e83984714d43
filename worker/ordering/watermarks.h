#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "worker/ordering/view.h"

namespace millrace::ordering {

struct Commit {
  std::int64_t offset = kUnknownOffset;
  std::string progress;
  bool operator==(const Commit&) const = default;
};

// What one poll found, by topic and partition. It has both for every input of a sub-topology with watermarks.
struct Findings {
  Poll poll;
  std::map<std::string, std::vector<Commit>> commits;
  // Asked for after the commits had come. A sorted topic's is its high watermark, which is past all that those commits
  // wrote; any other's is its last stable offset.
  std::map<std::string, std::vector<std::int64_t>> ends;
};

// Works out each sorted topic's watermark from what the tasks have committed.
//
// A task with records to read holds the watermark at the time that it has promised, whether or not it has an owner. One
// that has read all that its inputs held at some poll holds nothing back that the others had sent by then. Earlier
// polls are kept for that, since of many sparse partitions some always have a record to read.
class Watermarks {
 public:
  // `layout` must outlive it.
  explicit Watermarks(const topology::Layout& layout);

  // Throws as `decode_progress` does.
  View update(const Findings& found);

 private:
  using Ends = std::vector<std::vector<std::int64_t>>;  // By a lane's input, then by partition.

  struct Task {
    std::string text;
    topology::EventTimeProgress progress;
    std::map<std::uint32_t, Millis> promises;  // The best that it has made.
  };
  struct Part {
    const topology::Subtopology* subtopology = nullptr;
    std::vector<Task> tasks;
    std::shared_ptr<const topology::EventTimeProgress> furthest;
  };
  // A lane that writes a sorted topic.
  struct Writer {
    std::size_t part = 0;
    const topology::Lane* lane = nullptr;
    std::vector<std::size_t> upstream;  // The writers of its own sorted inputs.
  };
  // Follows what the app's inputs held at one poll on its way through the writers.
  struct Wave {
    struct Passage {
      std::optional<Ends> ends;  // Known once the wave has passed every writer upstream.
      std::vector<bool> passed;  // By task.
      // The tasks that passed while they held results. Their siblings' times may yet make those due.
      std::vector<std::size_t> holders;
      std::shared_ptr<const topology::EventTimeProgress> furthest;  // As of when the last task passed.
      bool done = false;
    };
    Poll poll;
    std::vector<Passage> passages;           // By writer.
    std::map<std::string, Millis> greatest;  // The latest promise for each topic, at that poll.
  };

  static void read_commits(Part& part, const Findings& found);
  [[nodiscard]] Wave new_wave(const Poll& poll) const;
  bool move_on(Wave& wave, std::size_t writer, const Findings& found) const;
  [[nodiscard]] static bool may_hold(const Writer& writer, const Task& task);
  [[nodiscard]] bool has_sent_all(const Writer& writer, const Task& task,
                                  const topology::EventTimeProgress& furthest) const;
  void add_watermark(const std::string& topic, TopicView& view) const;

  const topology::Layout& layout_;
  std::vector<Part> parts_;
  std::vector<Writer> writers_;
  std::map<std::string, std::vector<std::size_t>> writers_of_;  // By sorted topic.
  std::deque<Wave> waves_;
};

}  // namespace millrace::ordering
