#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "worker/engine/task_engine.h"
#include "worker/plan/graph.h"
#include "worker/state/buffer/store_reader.h"

// The apps that the data simulator runs, their input, and what `millrace run` makes of it.
namespace millrace::chaos {

// What an app's input has, beyond records in timestamp order.
struct InputTraits {
  bool deletes = false;    // Topic b has tombstones.
  bool scattered = false;  // Each record of topic b goes to any partition.
  Millis disorder_ms = 0;  // How late a record may come. It is less than the grace.
};

struct App {
  std::string name;
  InputTraits input;
  std::shared_ptr<const topology::Graph> written;
  std::shared_ptr<const topology::Graph> graph;  // With the topics that its pattern matches.
  std::shared_ptr<const topology::Topology> topology;
};

// Compiled at the first call.
const std::vector<App>& apps();

struct InputEvent {
  std::string topic;
  std::string key;
  std::optional<std::string> value;
  Millis timestamp = 0;
};

// In the order of their arrival, with no two at one time. The last of them move every partition's stream time far
// ahead.
std::vector<InputEvent> make_input(const App& app, int partitions, std::mt19937_64& random);

// Sorted lines, by output topic or by store.
using Lines = std::map<std::string, std::vector<std::string>>;

// A topic whose name starts with "table" is compared by the last value of each key and window, since workers merge
// updates; one that starts with "out", by all its records.
class OutputCollector {
 public:
  // `window` is its start and end, each followed by a comma; or empty.
  void add(std::string_view topic, NullableBytes key, std::string_view window, NullableBytes value, Millis timestamp);
  [[nodiscard]] Lines lines() const;

 private:
  Lines records_;
  std::map<std::pair<std::string, std::string>, std::string> rows_;
};

// Those whose name starts with "kept". Others hold entries that expire, or whose form depends on the partitions.
bool is_compared(const state::StoreDefinition& store);
// Keeps `rows` sorted.
void add_rows(const state::StoreReader& store, Lines& rows);

struct Expected {
  Lines output;
  Lines state;
};
// It takes the records in timestamp order.
Expected run_offline(const App& app, std::vector<InputEvent> input);

}  // namespace millrace::chaos
