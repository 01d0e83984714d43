#pragma once

#include <deque>
#include <optional>

#include "worker/ordering/feed.h"
#include "worker/ordering/reorder_buffer.h"
#include "worker/ordering/view.h"

namespace millrace::ordering {

// One input partition of a task: its oldest record, and what is known of those still to come. A sorted input gives its
// records by order time, and any other by offset.
class OrderedInput {
 public:
  struct Setup {
    Feed* feed = nullptr;
    topology::TaskEngine* engine = nullptr;
    std::size_t index = 0;  // In the sub-topology.
    bool sorted = false;
    topology::Overtaking overtaking;  // As it was committed.
    std::filesystem::path scratch_folder;
  };
  explicit OrderedInput(const Setup& setup);

  [[nodiscard]] std::size_t index() const { return index_; }
  [[nodiscard]] bool sorted() const { return sorted_; }
  [[nodiscard]] Feed& feed() const { return feed_; }
  [[nodiscard]] ReorderBuffer& buffer() { return buffer_; }

  // Asks an empty feed again at the next call; until then, it counts as empty.
  void begin_turn() {
    dry_ = false;
    front_ = nullptr;
  }
  // The feed's, which is asked only once for a record in a turn.
  const InputRecord* front() { return front_ != nullptr ? front_ : front_ = feed_.front(); }
  // The oldest record at hand. Null if there is none, though a sorted input may have more to `sort`.
  const Place* head() {
    if (from_feed()) return arrival();
    return buffer_.empty() ? nullptr : &buffer_.first_place();
  }
  // These two are about `head`.
  const InputRecord& record() { return from_feed() ? *front() : buffer_.first(); }
  void pop();
  [[nodiscard]] bool can_sort() { return sorted_ && !passing_ && arrival() != nullptr; }
  // Takes a batch from the feed. It stops at a record that need not wait, as one up to `limit` need not.
  void sort(Millis limit);

  // Notes what a poll found. It holds once the feed has got to `end`.
  void expect(const TopicView& view, std::int64_t end);
  // Takes up what holds by now, and says whether there was anything.
  bool catch_up();
  [[nodiscard]] bool awaits_fetch() const { return !expected_.empty(); }
  [[nodiscard]] Millis watermark() const { return watermark_; }
  [[nodiscard]] const Poll& complete() const { return complete_; }
  // When the last poll began whose records have all been processed, if one has.
  std::optional<Millis> caught_up_at();
  // Whether a later record has been processed already, so that waiting cannot put this time in its place.
  [[nodiscard]] bool has_passed(Millis time) const { return time < last_.time; }

  // Notes that the records before `offset` were there before that poll began.
  void note_seen(std::uint64_t poll, std::int64_t offset);
  [[nodiscard]] std::int64_t seen_before(std::uint64_t poll) const;

  // Whether it is reading again what it had read when the task last committed. Until then a sorted input is not in
  // order.
  [[nodiscard]] bool rereading() const { return reread_to_.has_value(); }
  // What to commit.
  std::int64_t offset() { return buffer_.empty() ? feed_.offset() : buffer_.lowest_offset(); }
  std::optional<topology::Overtaking> overtaking();

 private:
  struct Expected {
    std::int64_t end = 0;
    Millis watermark = kNoTime;
    Poll complete;
  };
  struct Seen {
    std::uint64_t poll = 0;
    std::int64_t offset = 0;
  };

  [[nodiscard]] bool from_feed() const { return !sorted_ || passing_; }
  const Place* arrival() {
    return front_ != nullptr && front_->offset == arrival_.offset && !reread_to_ ? &arrival_ : find_arrival();
  }
  const Place* find_arrival();
  void pop_front() {
    front_ = nullptr;
    feed_.pop();
  }

  Feed& feed_;
  topology::TaskEngine& engine_;
  std::size_t index_;
  bool sorted_;
  ReorderBuffer buffer_;
  const InputRecord* front_ = nullptr;
  Place arrival_{.offset = kUnknownOffset};  // Of the feed's front, once it has been worked out.
  bool passing_ = false;                     // That record goes ahead of the buffer's.
  bool dry_ = false;
  Place last_;  // Every record that has been read with this place or an earlier one has been processed.
  std::optional<std::int64_t> reread_to_;

  std::deque<Expected> expected_;
  Millis watermark_ = kNoTime;
  Poll complete_;
  std::deque<Seen> seen_;
  std::optional<Expected> buffered_;  // A poll whose records have been read, and may still wait in the buffer.
  std::optional<Millis> caught_up_at_;
};

}  // namespace millrace::ordering
