#pragma once

#include <string>

#include "worker/cli/commands/query.h"
#include "worker/cli/commands/skip.h"
#include "worker/cli/commands/snapshot.h"
#include "worker/cli/commands/status.h"
#include "worker/cli/commands/tap.h"
#include "worker/cli/kubectl/kubectl.h"

// The commands of `kubectl millrace`, which find an app by the name of its StreamApp. Like the others, they throw when
// they fail.
namespace millrace::cli::kubectl {

struct AppFlags {
  std::string name;
  ClusterFlags cluster;
};

void status(const AppFlags& app, const StatusFlags& flags);
void query(const AppFlags& app, const QueryFlags& flags);
void describe(const AppFlags& app, const std::string& format);
void tap(const AppFlags& app, const TapFlags& flags);

// Through an annotation, so that it needs no worker, and the right to change the app.
void skip(const AppFlags& app, const RecordFlags& flags, const std::string& timeout);

// Through a StreamSnapshot, so that the upload takes its turn with the cluster's others.
void snapshot(const AppFlags& app, const TakeFlags& flags);

struct ResetFlags {
  std::string from = "earliest";
  std::string from_snapshot;
  std::string timeout = "10m";
  bool yes = false;
};

// Through spec.reprocess: the operator stops the workers, and resets the app with the app's own credentials.
void reset(const AppFlags& app, const ResetFlags& flags);

}  // namespace millrace::cli::kubectl
