// Measures an update of one large group on RocksDB, with no broker: bench-groups FIELD VALUES UPDATES FOLDER.
// It prints the process's CPU time for each update in nanoseconds, with commits and compactions, and exits 1 if the
// last result is wrong.
#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/aggregation.h"
#include "worker/plan/fields.h"
#include "worker/state/task_state.h"

namespace millrace::processors {
namespace {

constexpr std::size_t kMemoryBytes = std::size_t{64} << 20U;
constexpr std::size_t kUpdatesPerCommit = 5000;

class Task final : public Context, state::ChangelogWriter {
 public:
  Task(const Field& field, bool of_table, const std::filesystem::path& folder) {
    using Input = topology::steps::Aggregate::Input;
    const Aggregate aggregate{
        .aggregation = of_table ? by_fields_of_table({field}) : by_fields({field}),
        .store = topology::key_value_store("groups", serde::string_format(), serde::exact_format()),
        .values = topology::values_store("values", of_table ? Input::kGroupedTable : Input::kStream, {})};
    state_ = state::TaskState::open(state::make_resources(kMemoryBytes), folder,
                                    {aggregate.store.definition, aggregate.values->definition});
    processor_ = (of_table ? aggregate_table(aggregate) : aggregate_stream(aggregate))(*this);
  }

  void take(const Record& record) {
    processor_->process(record);
    if (++taken_ % kUpdatesPerCommit == 0) commit();
  }
  void commit() {
    processor_->flush();
    state_->write_changelogs(*this);
    state_->apply({});
  }
  void persist() { state_->persist(/*wait=*/true); }
  [[nodiscard]] const Value& result() const { return result_; }

  void forward(const Record& record) override { result_ = record.value.field("result").owned(); }
  void forward_to(std::size_t /*branch*/, const Record& /*record*/) override {}
  void forward_late(const Record& /*record*/) override {}
  void count_drop(Drop /*reason*/) override {}
  void fail(const Record& /*record*/, const expr::ValueError& error) override { throw error; }
  StoreLocation store(std::string_view name) override { return {state_.get(), name == "groups" ? 0U : 1U}; }
  SavedTimes& times() override { return times_; }
  [[nodiscard]] int partition() const override { return 0; }
  Millis& order_time() override { return order_time_; }
  [[nodiscard]] bool merges_updates() const override { return true; }
  [[nodiscard]] bool feeds_subtraction() const override { return false; }
  [[nodiscard]] std::size_t slice_size() const override { return kUpdatesPerCommit; }
  void request_resume() override {}

 private:
  void write(std::size_t /*store*/, const state::ChangelogRecord& /*record*/) override {}

  std::unique_ptr<state::TaskState> state_;
  std::unique_ptr<Processor> processor_;
  SavedTimes times_;
  Millis order_time_ = kNoTime;
  std::size_t taken_ = 0;
  Value result_;
};

struct Change {
  std::size_t row = 0;
  std::optional<std::int64_t> before;
  std::int64_t number = 0;
};

struct Input {
  std::vector<Change> changes;
  std::set<std::pair<std::int64_t, std::size_t>, std::greater<>>
      best_first;  // The numbers at the end, with their rows.
};

// On a stream, one update in ten brings a new value. On a table, each gives a row a new one, and one in ten takes the
// best row.
Input make_input(std::size_t values, std::size_t updates, bool of_table) {
  std::mt19937_64 random(1);
  const auto fresh = [&] { return static_cast<std::int64_t>(random() >> 1U); };
  Input input;
  std::vector<std::int64_t> numbers;
  for (std::size_t i = 0; i < values + updates; ++i) {
    if (i < values || (!of_table && i % 10 == 0)) {
      input.changes.push_back({numbers.size(), std::nullopt, fresh()});
      numbers.push_back(input.changes.back().number);
    } else if (!of_table) {
      const std::size_t row = random() % numbers.size();
      input.changes.push_back({row, std::nullopt, numbers[row]});
    } else {
      const std::size_t row = i % 10 == 0 ? input.best_first.begin()->second : random() % numbers.size();
      input.best_first.erase({numbers[row], row});
      input.changes.push_back({row, numbers[row], fresh()});
      numbers[row] = input.changes.back().number;
    }
    input.best_first.emplace(input.changes.back().number, input.changes.back().row);
  }
  return input;
}

bool is_right(FieldKind kind, const Value& result, const Input& input) {
  if (kind == FieldKind::kCountDistinct) return result == Value::integer(std::ssize(input.best_first));
  const Value best = kind == FieldKind::kMax ? result : result.items().front();
  return best == Value::integer(input.best_first.begin()->first);
}

int measure(std::string_view name, std::size_t values, std::size_t updates, const std::filesystem::path& folder) {
  const Function number = [](const Record& record) { return record.value; };
  const bool of_table = name.starts_with("table_");
  Field field{"result", FieldKind::kCountDistinct, number};
  if (name.ends_with("max")) field.kind = FieldKind::kMax;
  if (name.ends_with("top_n")) field = {"result", FieldKind::kTopN, number, number, {}, 10};

  const Input input = make_input(values, updates, of_table);
  Task task(field, of_table, folder);
  std::clock_t started = 0;
  for (std::size_t i = 0; i < input.changes.size(); ++i) {
    if (i == values) {
      task.commit();
      task.persist();
      started = std::clock();
    }
    const Change& change = input.changes[i];
    task.take({.key = Value::string("group"),
               .value = Value::integer(change.number),
               .old_value = change.before ? Value::integer(*change.before) : Value(),
               .row_id = of_table ? (change.row + 1) * 0x9e3779b97f4a7c15 : 0});
  }
  task.commit();
  fmt::print("{:.0f}\n",
             1e9 * static_cast<double>(std::clock() - started) / CLOCKS_PER_SEC / static_cast<double>(updates));
  return is_right(field.kind, task.result(), input) ? 0 : 1;
}

}  // namespace
}  // namespace millrace::processors

int main(int argc, char** argv) {
  if (argc != 5) {
    fmt::print(stderr, "usage: bench-groups [table_](top_n|count_distinct|max) VALUES UPDATES FOLDER\n");
    return 2;
  }
  return millrace::processors::measure(argv[1], std::stoul(argv[2]), std::stoul(argv[3]), argv[4]);
}
