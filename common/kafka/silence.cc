#include "common/kafka/silence.h"

#include <algorithm>

namespace millrace::kafka {

std::set<std::string> SilenceDetector::check(const std::vector<ConnectionSample>& connections) {
  std::map<std::string, int> quiet;
  for (const ConnectionSample& connection : connections) {
    if (connection.waiting) quiet[connection.address] = std::min(quiet_checks_[connection.address] + 1, kSilentChecks);
  }
  for (const ConnectionSample& connection : connections) {
    if (connection.answered) quiet.erase(connection.address);
  }
  quiet_checks_ = std::move(quiet);

  std::set<std::string> silent;
  for (const auto& [address, checks] : quiet_checks_) {
    if (checks == kSilentChecks) silent.insert(address);
  }
  return silent;
}

std::set<std::string> departed_brokers(const std::set<std::string>& silent, const std::set<std::string>& once_listed,
                                       const std::set<std::string>& listed) {
  std::set<std::string> departed;
  for (const std::string& address : silent) {
    if (once_listed.contains(address) && !listed.contains(address)) departed.insert(address);
  }
  return departed;
}

}  // namespace millrace::kafka
