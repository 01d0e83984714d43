#pragma once

#include <cstddef>
#include <deque>
#include <utility>
#include <vector>

#include "common/base/clock.h"

namespace millrace::topology {

// A queue for each topic, from which the head with the lowest time is taken. Kafka Streams leaves ties to the shape of
// a binary heap (java.util.PriorityQueue), and its output's order shows that, so this heap sifts the same way.
template <typename Item>
class TopicQueues {
 public:
  [[nodiscard]] bool empty() const { return heap_.empty(); }

  void push(std::size_t topic, Millis time, Item item) {
    if (topic >= queues_.size()) queues_.resize(topic + 1);
    queues_[topic].emplace_back(time, std::move(item));
    if (queues_[topic].size() == 1) offer(topic);
  }

  // What `pop` would give.
  [[nodiscard]] const Item& front() const { return queues_[heap_.front()].front().second; }

  Item pop() {
    const std::size_t topic = poll();
    Item item = std::move(queues_[topic].front().second);
    queues_[topic].pop_front();
    if (!queues_[topic].empty()) offer(topic);
    return item;
  }

 private:
  [[nodiscard]] Millis time_at(std::size_t place) const { return queues_[heap_[place]].front().first; }

  void offer(std::size_t topic) {
    heap_.push_back(topic);
    for (std::size_t place = heap_.size() - 1; place > 0; place = (place - 1) / 2) {
      if (time_at(place) >= time_at((place - 1) / 2)) break;
      std::swap(heap_[place], heap_[(place - 1) / 2]);
    }
  }

  std::size_t poll() {
    const std::size_t first = heap_.front();
    heap_.front() = heap_.back();
    heap_.pop_back();
    for (std::size_t place = 0, child = 1; child < heap_.size(); place = child, child = (2 * child) + 1) {
      if (child + 1 < heap_.size() && time_at(child) > time_at(child + 1)) ++child;
      if (time_at(place) <= time_at(child)) break;
      std::swap(heap_[place], heap_[child]);
    }
    return first;
  }

  std::deque<std::deque<std::pair<Millis, Item>>> queues_;
  std::vector<std::size_t> heap_;  // The topics that have items.
};

}  // namespace millrace::topology
