#pragma once

#include <string>

// `millrace snapshot`. Like the other commands, these throw when they fail.
namespace millrace::cli {

// These two go to the object store, so they work while the app is stopped.
void list_snapshots(const std::string& manifest);
void verify_snapshots(const std::string& manifest);

struct TakeFlags {
  std::string name;  // If given, retention keeps the snapshot until the request is deleted.
  std::string timeout = "10m";
};

// Asks the worker at `address` for a snapshot of every stateful task, and waits for it.
void take_snapshot(const std::string& address, const TakeFlags& flags);

}  // namespace millrace::cli
