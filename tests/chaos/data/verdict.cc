#include "tests/chaos/data/verdict.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "tests/fakes/manifest.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::chaos {
namespace {

using Part = PartialCommit::Part;
using Violation = std::optional<std::string>;

enum class Promise : std::uint8_t {
  kExact,
  kAtLeastOnce,  // Results may be repeated. The state is exact.
  kProgress,     // Records that other tasks read were lost or repeated.
};

Promise promise_of(const Evidence& run) {
  if (!run.world.exactly_once) return Promise::kAtLeastOnce;
  if (!run.partial_commit) return Promise::kExact;
  if (run.partial_commit->part == Part::kRepartition) return Promise::kProgress;
  if (run.partial_commit->part != Part::kOffsets || !run.partial_commit->has_task_without_state) return Promise::kExact;
  return run.world.layout.repartition_topics.empty() ? Promise::kAtLeastOnce : Promise::kProgress;
}

// The first line that `more` has more often than `fewer`.
Violation find_surplus(const Lines& more, const Lines& fewer, std::string_view what) {
  static const std::vector<std::string> none;
  for (const auto& [name, lines] : more) {
    std::vector<std::string> surplus;
    std::ranges::set_difference(lines, fewer.contains(name) ? fewer.at(name) : none, std::back_inserter(surplus));
    if (!surplus.empty()) return fmt::format("{} {}: {} ({} in all)", name, what, surplus.front(), surplus.size());
  }
  return std::nullopt;
}

Violation compare(const Lines& found, const Lines& expected, std::string_view where) {
  Violation violation = find_surplus(expected, found, "lacks");
  if (!violation) violation = find_surplus(found, expected, "should not have");
  if (!violation) return std::nullopt;
  return fmt::format("{} {}", where, *violation);
}

Lines without_tables(Lines lines) {
  std::erase_if(lines, [](const auto& topic) { return topic.first.starts_with("table"); });
  return lines;
}

Lines without_repeats(Lines lines) {
  for (auto& [topic, records] : lines) records.erase(std::unique(records.begin(), records.end()), records.end());
  return lines;
}

// With the results that a lost marker has cost, since those and no others may be missing.
Lines committed_output(const Evidence& run) {
  OutputCollector collector;
  for (const std::string& topic : runtime::output_topics(run.world.layout)) {
    for (int index = 0; index < run.world.partitions; ++index) {
      for (const auto& [record, fate, producer] : run.world.broker.log({topic, index}).entries) {
        const bool excused = run.partial_commit && run.partial_commit->records.contains(&record);
        if (fate != fakes::MemoryBroker::Fate::kCommitted && !excused) continue;
        std::string window;
        for (const auto& [name, value] : record.headers) window += value.value_or("") + ",";
        collector.add(topic, record.key, window, record.value, record.timestamp);
      }
    }
  }
  return collector.lines();
}

Violation find_backlog(World& world) {
  for (const topology::Subtopology& part : world.layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      for (int index = 0; index < world.partitions; ++index) {
        const kafka::Partition partition{input.topic, index};
        const kafka::CommittedOffsets committed = world.broker.committed_offsets("", {partition}, false);
        const std::int64_t offset = committed.empty() ? -1 : committed.begin()->second.offset;
        const std::int64_t end = world.broker.log(partition).high_watermark();
        if (offset != end) return fmt::format("no progress: {} {} is at {} of {}", input.topic, index, offset, end);
      }
    }
  }
  return std::nullopt;
}

Lines rows_in_changelog(World& world, const state::StoreDefinition& store, int partition) {
  std::vector<state::ChangelogRecord> records;
  for (const fakes::StoredRecord* record :
       world.broker.committed_records({runtime::changelog_topic(fakes::kApplicationId, store), partition})) {
    records.push_back({*record->key, record->value, record->timestamp});
  }
  const auto state = state::TaskState::in_memory({store});
  state->restore(0, records, {});
  Lines rows;
  add_rows(*state->reader(0), rows);
  return rows;
}

// The changelogs must give the expected state, and each owner's and standby's copy must be its changelog's.
Violation compare_state(const Evidence& run) {
  Lines all;
  for (const topology::Subtopology& part : run.world.layout.subtopologies) {
    for (std::size_t store = 0; store < part.stores.size(); ++store) {
      for (int index = 0; index < run.world.partitions && is_compared(part.stores[store]); ++index) {
        const Lines logged = rows_in_changelog(run.world, part.stores[store], index);
        for (const auto& [name, rows] : logged) all[name].insert(all[name].end(), rows.begin(), rows.end());
        for (const Host& host : run.hosts) {
          const auto report = host.worker()->registry().task({part.name, index});
          if (!report || !report->has_role) continue;
          Lines held;
          add_rows(*report->readers.at(store), held);
          if (Violation violation = compare(held, logged, "on " + host.worker()->id() + ", store")) return violation;
        }
      }
    }
  }
  for (auto& [name, rows] : all) std::ranges::sort(rows);
  return compare(all, run.expected.state, "the changelog of");
}

}  // namespace

Violation judge_results(const Evidence& run) {
  if (Violation violation = find_backlog(run.world)) return violation;
  const Promise promise = promise_of(run);
  if (promise == Promise::kProgress) return std::nullopt;
  const Lines output = committed_output(run);
  // A zombie's repeated update may be a table's last.
  Violation violation = promise == Promise::kExact
                            ? compare(output, run.expected.output, "topic")
                            : compare(without_repeats(without_tables(output)),
                                      without_repeats(without_tables(run.expected.output)), "topic");
  return violation ? violation : compare_state(run);
}

Violation judge_stop(const Evidence& run, const runtime::WorkerProblem& problem) {
  const std::optional<PartialCommit>& partial = run.partial_commit;
  const bool lacks_offsets = partial && partial->part == Part::kOffsets;
  // The records that a task would read again may have been purged; and a first commit leaves no offsets to repair.
  const bool has_reason = (problem.reason == "StateBehindOffsets" && partial && partial->part == Part::kChangelog) ||
                          (problem.reason == "InputGap" && lacks_offsets && promise_of(run) == Promise::kProgress) ||
                          (problem.reason == "OffsetsLost" && lacks_offsets && partial->was_first);
  if (!has_reason) return fmt::format("the app stopped with {}: {}", problem.reason, problem.message);
  if (promise_of(run) != Promise::kExact) return std::nullopt;
  return find_surplus(without_tables(committed_output(run)), run.expected.output, "should not have");
}

}  // namespace millrace::chaos
