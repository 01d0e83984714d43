#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <initializer_list>
#include <random>
#include <set>
#include <string>
#include <utility>

#include "tests/chaos/data/apps.h"
#include "tests/chaos/data/faults.h"
#include "tests/fakes/memory_broker.h"
#include "tests/fakes/memory_worker.h"

namespace millrace::chaos {

// Each but the last switches off one of the cures that the guarantees rest on.
struct Switches {
  bool no_fencing = false;
  bool no_watermarks = false;
  bool no_new_epoch = false;
  bool no_commit_check = false;
  bool no_commit_wait = false;
  bool trace = false;
};

// What the parts of one run share. The seed decides all of it.
struct World {
  World(std::uint64_t seed, const Switches& chosen) : switches(chosen), random(seed), time(seed) {}

  // Both inclusive.
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(std::uint64_t many) { return random() % many == 0; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }

  template <typename... Args>
  void note(fmt::format_string<Args...> format, Args&&... arguments) const {
    if (switches.trace)
      fmt::print(stderr, "{:6} {}\n", time.now(), fmt::format(format, std::forward<Args>(arguments)...));
  }

  void count(Fault fault) {
    ++struck.at(static_cast<std::size_t>(fault));
    note("FAULT {}", kFaultNames.at(static_cast<std::size_t>(fault)));
  }
  // A fault that has been armed strikes at one of its next few chances.
  bool strikes(Fault fault) {
    const auto found = armed.find(fault);
    if (found == armed.end() || one_in(2)) return false;
    armed.erase(found);
    count(fault);
    return true;
  }

  const Switches switches;
  std::mt19937_64 random;
  fakes::VirtualTime time;
  fakes::MemoryBroker broker{time};

  const App& app = apps()[random() % apps().size()];
  const topology::Layout& layout = app.topology->layout();
  // With more than eight tasks, some of a thread's share a queue.
  const int partitions = one_of({1, 2, 2, 2, 3, 3, 3, 5});
  const runtime::AppTopics topics = fakes::create_topics(broker, layout, partitions);
  // Behind a repartition, `atLeastOnce` promises nothing that can be compared.
  const bool exactly_once = !layout.repartition_topics.empty() || !one_in(5);
  const Millis commit_interval_ms = one_of({100, 200, 400});
  const Millis session_ms = between(50, 500);

  fakes::Checkpoints checkpoints;
  std::multiset<Fault> armed;
  FaultCounts struck{};
};

}  // namespace millrace::chaos
