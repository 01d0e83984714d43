#pragma once

#include <cstddef>
#include <optional>

// How much CPU the process may use. It is read at each call, since a pod can be resized in place.
namespace millrace {

// In cores. Empty if its cgroup has no limit.
std::optional<double> cgroup_cpu_limit();

// How many threads can be busy at once without waiting for a core or being throttled. At least 1.
std::size_t usable_cores();

}  // namespace millrace
