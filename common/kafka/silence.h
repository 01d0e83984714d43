#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace millrace::kafka {

// One connection, over the time between two checks.
struct ConnectionSample {
  std::string address;    // As host:port.
  bool waiting = false;   // For the connection to open, for a request to be taken, or for a response.
  bool answered = false;  // A response has come since the last check.
};

// Finds the brokers that keep a connection waiting, and answer on none.
class SilenceDetector {
 public:
  // One check may catch a request that was sent just before it.
  static constexpr int kSilentChecks = 2;

  // The addresses that have been like that for kSilentChecks checks in a row.
  std::set<std::string> check(const std::vector<ConnectionSample>& connections);

 private:
  std::map<std::string, int> quiet_checks_;
};

// Those of `silent` that were brokers of the cluster and that it no longer lists. A broker that is only slow is still
// listed, and a bootstrap address that no broker advertises never was.
std::set<std::string> departed_brokers(const std::set<std::string>& silent, const std::set<std::string>& once_listed,
                                       const std::set<std::string>& listed);

}  // namespace millrace::kafka
