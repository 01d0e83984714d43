#pragma once

#include <string>

#include "worker/cli/commands/commands.h"

// `millrace reset --from-snapshot` and `millrace clone`. Like the other commands, these throw when they fail.
namespace millrace::cli {

struct RewindFlags {
  std::string savepoint;
  std::string source;  // For a clone: the applicationId that the savepoint was taken of.
  std::string state_dir = "millrace-state";
  std::string disk_limit = "4Gi";
  std::string listen;
  bool check = false;
};

void rewind(const MaintenanceFlags& flags, const RewindFlags& from, const Program& program);
void clone(const MaintenanceFlags& flags, const RewindFlags& from, const Program& program);

}  // namespace millrace::cli
