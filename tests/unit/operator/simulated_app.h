#pragma once

#include <functional>
#include <vector>

#include "operator/decide/scaling/scaling.h"

namespace millrace::op {

// An app whose workers do a fixed number of records a second, and report as real ones do. Its clock moves in steps.
class SimulatedApp {
 public:
  static constexpr double kWorkerRate = 10'000;
  static constexpr Millis kWarmUpMs = 30'000;  // Until a new worker has its share.
  static constexpr Millis kStart = 1'700'000'000'000;

  // A rule gives the number of workers to have.
  using Rule = std::function<int(SimulatedApp&)>;

  struct Change {
    Millis at = 0;
    int from = 0;
    int to = 0;
    double rate = 0;  // Of the input.
  };

  SimulatedApp(int partitions, int workers, Millis step_ms = 5000);

  // Runs for that long. `rate` is given the time since the start. Without a rule, the real scaler decides.
  void run(Millis duration, const std::function<double(Millis)>& rate, const Rule& rule = {});
  void run(Millis duration, double rate) {
    run(duration, [rate](Millis) { return rate; });
  }

  [[nodiscard]] int workers() const { return replicas_; }
  [[nodiscard]] double lag() const;
  [[nodiscard]] Millis now() const { return now_; }
  [[nodiscard]] const std::string& reason() const { return actions.status.reason; }

  // How often the count went back to where it had just been, or beyond, within that time of having fallen.
  // It is no flap if the input has doubled meanwhile.
  [[nodiscard]] int flaps(Millis within) const;

  // What a test may set.
  spec::StreamApp app;
  std::vector<double> shares;  // Of the input, by partition.
  bool broker_away = false;
  double broker_rate = 1e12;  // What the broker takes from all workers together.
  bool watch_refused = false;
  bool timer_pending = false;
  bool snapshot_settled = true;
  bool holds_tasks = false;  // Workers that are told to drain do not.
  Millis restore_ms = 0;
  std::optional<int> worker_limit;

  // What has happened.
  ScalingActions actions;
  std::vector<Event> events;
  std::vector<Change> changes;
  int status_writes = 0;
  double worker_hours = 0;
  double ideal_worker_hours = 0;  // Of the fewest that carry the input at the target utilisation.
  double late_minutes = 0;        // In which some partition's backlog was over a minute of its input.

 private:
  struct Partition {
    double end = 0;
    double position = 0;
    Millis active_at = kStart;
    std::size_t owner = 0;
  };

  void resize(int count);
  void assign();
  void process(double rate);
  int ask_scaler();

  Millis step_ms_;
  Millis now_ = kStart;
  double rate_ = 0;
  int replicas_ = 0;
  int serving_ = 0;
  Millis warm_at_ = 0;
  std::vector<Partition> partitions_;
  std::vector<Worker> pods_;
  Loads loads_;
};

}  // namespace millrace::op
