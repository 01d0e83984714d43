#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/plan/layout.h"
#include "worker/plan/stores.h"
#include "worker/plan/user_function.h"
#include "worker/serde/connect/envelope.h"
#include "worker/serde/event_time.h"
#include "worker/serde/format.h"

namespace millrace::processors {
class Processor;
}

// The arguments of steps and the options of an app.
namespace millrace::topology {

// Where a step was written. Stores and internal topics are called `name`, or without one `<flow>-<kind>`.
struct Origin {
  std::string flow;
  std::string kind;  // The step as users know it: filter, groupBy, join, globalTable...
  std::string name;  // Optional.
  int rank = 0;      // The steps that follow one step run by rank, and within a rank in the order they were added.
};

class BuildError : public std::invalid_argument {
 public:
  BuildError(Origin at, std::string problem, std::string remedy);
  [[nodiscard]] const Origin& at() const { return at_; }
  [[nodiscard]] const std::string& problem() const { return problem_; }
  [[nodiscard]] const std::string& remedy() const { return remedy_; }

 private:
  Origin at_;
  std::string problem_;
  std::string remedy_;
};

// Gives a partition below `partitions`, or nothing for the default.
using Partitioner = std::function<std::optional<int>(const Record&, int partitions)>;

struct Source {
  std::vector<std::string> topics;
  serde::FormatPtr key_format = serde::string_format();
  serde::FormatPtr value_format = serde::json_format();
  std::function<Value(const Value&)> convert;  // The rest of decoding, for a C++ program's own types.
  Function timestamp;  // Sees the record with its Kafka timestamp. Without it, that one is used.
  serde::EventTimeRules time_rules;
  bool start_latest = false;
  std::optional<serde::connect::Envelope> envelope;  // Opened before `convert`.
  std::optional<bool> repartition;                   // Unless given, `repartition_sources` decides.
  Partitioner partitioner;                           // The producer's, if that is a C++ program's own.
  std::optional<StartTime> start_time;
  // An api::TopicPattern's name, or empty. `topics` holds that name alone, until Graph::reading puts its matches there.
  std::string topic_pattern;

  // What the app calls its topics, whichever there are.
  [[nodiscard]] std::vector<std::string> declared_names() const {
    return topic_pattern.empty() ? topics : std::vector{topic_pattern};
  }
  Function keep_of_row;  // What a C++ program's global table stores of a row. Null leaves the row out.
};

struct TopicFormats {
  serde::FormatPtr key;
  serde::FormatPtr value;
};

// A record's topic is `prefix`, and then the text that `name` gives.
struct Route {
  std::string prefix;
  Function name;
  // For formats whose subjects are named after the topic. Otherwise it is empty, and the sink's own are used.
  std::function<TopicFormats(const std::string& topic)> formats;
};

// Gives any number of partitions below `partitions`, or nothing for the default.
using Multicaster = std::function<std::optional<std::set<int>>(const Record&, int partitions)>;

struct Sink {
  std::string topic;
  serde::FormatPtr key_format = serde::string_format();
  serde::FormatPtr value_format = serde::json_format();
  bool windowed_key = false;  // Kafka Streams' binary windowed key, in place of the window headers.
  Partitioner partitioner;
  Multicaster multicaster;     // In place of `partitioner`.
  std::optional<Route> route;  // In place of `topic`, which is then empty.
};

inline constexpr std::string_view kWindowStartHeader = "window.start";
inline constexpr std::string_view kWindowEndHeader = "window.end";

// How long a table keeps its rows and their versions, in event time.
struct Lifetime {
  std::optional<Millis> ttl;      // A row that has not changed for that long is deleted.
  std::optional<Millis> history;  // A version is kept until the table's time is that far past the next one.
  [[nodiscard]] bool is_set() const { return ttl || history; }
};

// What users say of a step's store. A table is materialised when this has a name, or when a later step needs it.
struct StoreOptions {
  std::string name;
  serde::FormatPtr key_format;    // By default the flow's.
  serde::FormatPtr value_format;  // By default a source's own, `long` for a count, and otherwise the exact format.
  state::StoreEngine engine = state::StoreEngine::kRocksDb;
  bool logged = true;
  decltype(state::StoreDefinition::open_engine) open_engine;
  std::string renamed_from;
  Lifetime lifetime;  // Only for a table without windows, which it also materialises.
};

enum class ErrorAction : std::uint8_t { kFail, kSkip, kDeadLetter };
enum class Stage : std::uint8_t { kDecode, kEvaluate, kProduce };

// Where the record in hand was read.
struct Position {
  std::string_view topic;
  int partition = 0;
  std::int64_t offset = 0;
};

// The views are valid only during the handler's call.
struct Failure {
  Stage stage = Stage::kEvaluate;
  const Origin* at = nullptr;
  std::string_view message;
  std::optional<Position> position;  // Of the input record. Empty for the work of a timer or a commit.
  NullableBytes key;                 // What a dead letter would hold.
  NullableBytes value;
  std::string_view repartition_topic;  // Empty unless it came through one. `key` and `value` are then as they did.
};

struct ErrorPolicy {
  ErrorAction action = ErrorAction::kFail;
  std::string dead_letter_topic;
  std::function<ErrorAction(const Failure&)> handler;  // Takes the place of `action`. Threads may call it at once.
};

struct AppOptions {
  std::string application_id;
  ErrorPolicy on_error;
  std::optional<Millis> idle_advance;
  std::shared_ptr<const expr::Params> params;  // May be null.
  std::string topology_json;                   // The manifest's spec.topology. Empty for a program's own.
};

class UserContext;

// A user's own processor. The plan only carries `make` to the engine, which defines its types.
struct UserStep {
  std::function<std::unique_ptr<processors::Processor>(UserContext&)> make;
  std::vector<std::string> stores;    // Those it uses: its own, other steps' and global tables'.
  std::vector<StoreSpec> own_stores;  // Each is added unless another processor has added it.
  bool keeps_key = false;
};

// Makes a manifest's `process` step. Throws BuildError, also for a name that the program did not register.
using ProcessorRegistry = std::function<UserStep(const Origin& at, const std::string& name,
                                                 const std::vector<std::string>& stores, std::string_view config_json)>;

}  // namespace millrace::topology
