#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "millrace/topology.h"

namespace millrace {

// Gives a program the `millrace` command line, and so lets the operator run it through `spec.image`. Return what it
// returns from `main`, and call it before starting any thread.
//
// With `define`, the program's own topology runs wherever the manifest has none.
int main(int argc, const char* const* argv, const std::function<void(Topology&)>& define);
// With `processors`, the manifest's topology runs, and its `process` steps may name them.
int main(int argc, const char* const* argv, const Processors& processors);

enum class AppState : std::uint8_t {
  kStarting,
  kWaiting,  // For a broker or a topic.
  kRestoring,
  kRunning,
  kDraining,
  kFailed,
  kStopped,
};

enum class Recovery : std::uint8_t { kStop, kRestart };

struct Config {
  Settings settings;
  std::string bootstrap_servers;
  std::string state_dir;  // The app's state goes in a folder of its own below this.

  std::string name = {};               // Unique among the app's workers. By default the host's.
  std::string listen = "127.0.0.1:0";  // For health, metrics and queries. Port 0 stands for a free one.
  std::string endpoint = {};           // The host:port at which other workers reach `listen`, if it differs.
  std::string token = {};              // Unless empty, queries and status need it. The same for all workers.

  bool exactly_once = true;
  int threads = 1;
  int standbys = 0;
  Duration commit_interval = Duration(100);
  Duration session_timeout = Duration(6000);
  std::optional<std::size_t> memory_limit_bytes = {};  // By default the container's.
  std::optional<int> replication_factor = {};          // Of internal topics. By default the broker's.
  std::map<std::string, std::string> kafka = {};       // librdkafka settings, for consumers and producers alike.
  // Settings for internal topics, short of those that the guarantees need.
  std::map<std::string, std::string> topic_config = {};

  // Called at each change, on one of the app's threads. It must not call `close` or `wait`.
  std::function<void(AppState)> on_state = {};
  // Called when the worker has failed: by a record under ErrorAction::kFail, a disk, or anything else that nothing
  // caught. A restart comes a second later, and takes up from the last commit. Without a handler the app stops.
  std::function<Recovery(const std::string& message)> on_uncaught = {};

  // The keys and values of each Secret that a Call names.
  std::map<std::string, std::map<std::string, std::string>> secrets = {};
};

// One worker, on threads of its own inside any program. Those with the same application id share the work. Any thread
// may call anything.
class App {
 public:
  // Throws std::invalid_argument for a topology or a setting that cannot work. The topology need not outlive it.
  App(const Topology& topology, Config config);
  App(const App&) = delete;
  App& operator=(const App&) = delete;
  ~App();  // Closes it.

  // Returns at once. Throws std::runtime_error if it cannot listen, std::invalid_argument for a Secret that will not
  // do, and std::logic_error the second time.
  void start();

  // Hands its tasks to other workers if there are any, commits and leaves. Returns when that is done.
  void close();

  // Blocks until the app has ended, and says why if it failed.
  std::optional<std::string> wait();

  [[nodiscard]] AppState state() const;
  // The host:port at which it listens; empty before `start`.
  [[nodiscard]] std::string address() const;

 private:
  friend struct detail::Access;
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace
