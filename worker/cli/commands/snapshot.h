#pragma once

#include <string>

// `millrace snapshot`. Like the other commands, these throw when they fail.
namespace millrace::cli {

// These go to the object store, so they work while the app is stopped.
void list_snapshots(const std::string& manifest);
void verify_snapshots(const std::string& manifest);
// With an `address`, it also withdraws the request from that worker, so that the name is free again.
void delete_savepoint(const std::string& manifest, const std::string& name, const std::string& address);

struct TakeFlags {
  std::string name;  // If given, retention keeps the snapshot until the request is deleted.
  std::string timeout = "10m";
  bool consistent = false;  // A savepoint, which is always kept.
};

// Asks the worker at `address` for a snapshot of every stateful task, or for a savepoint, and waits for it.
void take_snapshot(const std::string& address, const TakeFlags& flags);

}  // namespace millrace::cli
