#include "common/base/cores.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace millrace {

std::optional<double> cgroup_cpu_limit() {
  double quota = 0;
  double period = 0;
  const bool found = (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) ||
                     ((std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota) &&
                      (std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period));
  return found && quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

std::size_t usable_cores() {
  cpu_set_t allowed;
  std::size_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                          ? static_cast<std::size_t>(CPU_COUNT(&allowed))
                          : std::thread::hardware_concurrency();
  if (const auto limit = cgroup_cpu_limit()) cores = std::min(cores, static_cast<std::size_t>(*limit));
  return std::max<std::size_t>(cores, 1);
}

}  // namespace millrace
