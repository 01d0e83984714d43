#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/stream_app.h"
#include "worker/cli/commands/program.h"

// The commands, apart from the parsing of their flags. Each returns when it is done, throws UsageError for bad usage
// or an invalid manifest, and throws anything else when it fails while running.
namespace millrace::cli {

class UsageError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Its message is a line for each problem.
class InvalidManifest : public UsageError {
 public:
  explicit InvalidManifest(const spec::Problems& problems) : UsageError(spec::to_string(problems)) {}
};

// Its message starts with a fixed word, which the operator reads from the termination log.
class Failure : public std::runtime_error {
 public:
  Failure(const std::string& reason, const std::string& message) : std::runtime_error(reason + ": " + message) {}
};

struct ParamFlags {
  std::vector<std::string> values;  // NAME=VALUE.
  std::string secrets_dir;          // Has a folder for each Secret.
};

struct LoadedApp {
  spec::StreamApp app;
  std::shared_ptr<const topology::Graph> graph;  // Null when only spec.image has the topology.
  spec::Problems kubectl_warnings;
  std::optional<spec::Problem> needs_image;  // Why this program cannot run the app.
};

// Reads and compiles a manifest, which need not name its brokers. An empty `file` stands for the program's own topology
// with the default settings.
LoadedApp load_app(const std::string& file, const Program& program, const ParamFlags& params = {});

// The same, for a command that must have the topology.
LoadedApp load_runnable_app(const std::string& file, const Program& program, const ParamFlags& params = {});

// Standard output, buffered. Both throw std::system_error if it cannot be written.
void print(std::string_view text);
void flush_output();

// With a line break, and control characters written out.
void print_line(std::string_view line);

// A line on standard error.
void warn(std::string_view text);

void validate(const std::string& file, const ParamFlags& params, const Program& program);
void describe(const std::string& file, bool as_mermaid, const Program& program);
void eval(const std::string& expression, const std::optional<std::string>& value_json, const ParamFlags& params);

enum class InputFormat : std::uint8_t { kRecords, kValues, kKcat };

struct RunFlags {
  std::string manifest;
  std::string input;
  std::optional<InputFormat> input_format;  // By default, as the first line shows.
  std::string topic;                        // Of every record, unless it is empty.
  bool drain = false;
  std::optional<std::uint64_t> commit_seed;
  bool restarts = false;
  ParamFlags params;
  std::string answers;  // A file of canned answers for `call` steps.
};
void run(const RunFlags& flags, const Program& program);

// Empty text stands for a flag that was not given.
struct ConnectionFlags {
  std::string bootstrap_servers;
  bool tls = false;
  std::string tls_dir;
  std::string ca_dir;
  std::string sasl_mechanism;
  std::string sasl_dir;
  std::string token_file;
  std::string policy;
};

struct RegistryFlags {
  std::string dir;
  std::string token_file;
};

struct WorkerFlags {
  std::string manifest;
  ConnectionFlags connection;
  RegistryFlags registry;
  ParamFlags params;
  std::string drain_timeout;
  std::string state_dir;
  std::string listen = "127.0.0.1:0";
  std::string advertise;
  std::string name;
  std::string node;
  std::string zone;
  std::string memory_limit;
  std::optional<int> threads;
  std::optional<int> standbys;
  bool finish = false;
  bool check = false;
};
void worker(const WorkerFlags& flags, const Program& program);

struct MaintenanceFlags {
  std::string manifest;
  ConnectionFlags connection;
  std::string wait = "0";
  std::string from = "earliest";  // This and `id` are for `reset`.
  std::string id;
  bool yes = false;  // Ask nothing, even on a terminal.
};
void reset(const MaintenanceFlags& flags, const Program& program);
void clean_up(const MaintenanceFlags& flags);

}  // namespace millrace::cli
