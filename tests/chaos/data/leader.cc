#include "tests/chaos/data/leader.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace millrace::chaos {

Leader::Leader(World& world, std::deque<Host>& hosts) : world_(world), hosts_(hosts) {
  for (const topology::Subtopology& part : world.layout.subtopologies) {
    for (int partition = 0; partition < world.partitions; ++partition) assignment_.tasks[{part.name, partition}] = {};
  }
}

Host* Leader::host_of(const assignment::InstanceId& id) const {
  const auto found =
      std::ranges::find_if(hosts_, [&](const Host& host) { return host.worker() && host.worker()->id() == id; });
  return found == hosts_.end() ? nullptr : &*found;
}

void Leader::lead() {
  admit_workers();
  fence_absent_workers();
  for (auto& [task, entry] : assignment_.tasks) {
    if (const Host* owner = entry.revoked ? host_of(entry.owner) : nullptr; owner != nullptr && owner->in_group()) {
      const auto& released = owner->worker()->member().released();
      if (released.contains(task) && released.at(task) == entry.epoch) entry.owner.clear();
    }
    if (entry.owner.empty() && !assignment_.workers.empty()) place(task, entry);
  }
  if (!std::exchange(changed_, false)) return;
  ++assignment_.epoch;
  for (const Host& host : hosts_) {
    if (host.in_group()) host.worker()->follow(assignment_);
  }
}

void Leader::admit_workers() {
  for (const Host& host : hosts_) {
    if (!host.in_group() || assignment_.workers.contains(host.worker()->id())) continue;
    assignment_.workers[host.worker()->id()].transactional_ids = host.worker()->transactional_ids();
    for (auto& [task, entry] : assignment_.tasks) {
      if (has_standbys_ && world_.one_in(2)) entry.standbys.insert(host.worker()->id());
    }
    changed_ = true;
  }
}

void Leader::fence_absent_workers() {
  for (auto next = assignment_.workers.begin(); next != assignment_.workers.end();) {
    const auto current = next++;
    const assignment::InstanceId& id = current->first;
    Host* const host = host_of(id);
    if (host != nullptr && host->in_group()) continue;
    const Millis since = absent_since_.try_emplace(id, world_.time.now()).first->second;
    if (world_.time.now() < since + world_.session_ms || !fence(current->second)) continue;
    world_.note("{} is fenced", id);
    for (auto& [task, entry] : assignment_.tasks) {
      entry.standbys.erase(id);
      if (entry.owner != id) continue;
      entry.owner.clear();
      if (host != nullptr) host->note_tasks_moved();
    }
    absent_since_.erase(id);
    assignment_.workers.erase(current);
    changed_ = true;
  }
}

bool Leader::fence(const assignment::WorkerInfo& worker) {
  bool done = true;
  for (const std::string& id : worker.transactional_ids) {
    if (world_.switches.no_fencing || world_.broker.init_producer(id, 0)) {
      fenced_ids_.insert(id);
    } else {
      done = false;
    }
  }
  return done;
}

void Leader::place(const assignment::TaskId& task, assignment::TaskAssignment& entry) {
  entry.owner = std::next(assignment_.workers.begin(), world_.between(0, std::ssize(assignment_.workers) - 1))->first;
  entry.previous = std::exchange(entry.epoch, assignment_.epoch + 1);
  entry.revoked = false;
  changed_ = true;
  world_.note("{} goes to {}", to_string(task), entry.owner);
}

bool Leader::move_a_task() {
  auto& [task, entry] = *std::next(assignment_.tasks.begin(), world_.between(0, std::ssize(assignment_.tasks) - 1));
  if (entry.owner.empty() || entry.revoked) return false;
  world_.note("{} is revoked", to_string(task));
  entry.revoked = changed_ = true;
  return true;
}

bool Leader::settled() const {
  const auto is_placed = [](const auto& task) { return !task.second.owner.empty() && !task.second.revoked; };
  return absent_since_.empty() && std::ranges::all_of(assignment_.tasks, is_placed);
}

bool Leader::has_fenced(const std::string& transactional_id) const { return fenced_ids_.contains(transactional_id); }

}  // namespace millrace::chaos
