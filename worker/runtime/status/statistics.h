#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/base/metrics.h"

namespace millrace::runtime {

inline double to_seconds(Millis time) { return static_cast<double>(time) / 1000; }

// What a thread has done, or several together. It is added to per commit, restore or snapshot, never per record.
struct Statistics {
  static constexpr std::array kCommitSeconds{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0};
  static constexpr std::array kLatencySeconds{0.025, 0.05, 0.1,  0.15, 0.25,  0.5,   1.0,
                                              2.5,   5.0,  15.0, 60.0, 300.0, 3600.0};
  static constexpr std::array kTransferSeconds{0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0};

  // `age` is negative when the producer's clock is ahead.
  void add_latency(const std::string& subtopology, Millis age) {
    latencies.try_emplace(subtopology, kLatencySeconds).first->second.observe(age < 0 ? 0 : to_seconds(age));
  }

  void add_restore(const std::string& source, Millis duration) {
    restores.try_emplace(source, kTransferSeconds).first->second.observe(to_seconds(duration));
  }

  void add(const Statistics& other);

  [[nodiscard]] bool throttled(Millis now) const { return throttled_at && now - *throttled_at < 30'000; }

  metrics::Histogram commits{kCommitSeconds};
  std::map<std::string, metrics::Histogram> latencies;  // By sub-topology.
  std::map<std::string, metrics::Histogram> restores;   // By RestoreProgress::source.
  metrics::Histogram snapshots{kTransferSeconds};
  std::uint64_t failed_snapshots = 0;
  std::uint64_t uploaded_bytes = 0;
  std::optional<Millis> throttled_at;  // When a quota last held a write back, on the steady clock.
};

}  // namespace millrace::runtime
