#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "worker/cli/kubectl/commands.h"

namespace millrace::cli {

// All that the commands of `kubectl millrace` take.
struct PluginFlags {
  kubectl::AppFlags app;
  std::string manifest;
  std::string format = "text";
  StatusFlags status;
  QueryFlags query;
  TapFlags tap;
  RecordFlags record;
  std::string skip_timeout = "10m";
  TakeFlags take;
  kubectl::ResetFlags reset;
};

// Parsing `app` then fills `flags`, which must outlive it, and runs the command.
void add_plugin_commands(CLI::App& app, PluginFlags& flags);

}  // namespace millrace::cli
