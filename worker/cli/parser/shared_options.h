#pragma once

#include <CLI/CLI.hpp>
#include <initializer_list>
#include <string>

#include "worker/cli/commands/query.h"
#include "worker/cli/commands/skip.h"
#include "worker/cli/commands/snapshot.h"
#include "worker/cli/commands/status.h"
#include "worker/cli/commands/tap.h"

// The options and the help that `millrace` and `kubectl millrace` have in common.
namespace millrace::cli {

inline constexpr const char* kExitStatus =
    "Exit status: 0 done, 1 failed while running, 2 bad usage or an invalid manifest.";
inline constexpr const char* kDiffNote = "It exits 1 if the change would be refused.";
inline constexpr const char* kStatusSummary = "Show a running app's workers, tasks, lag, restores and steps";
inline constexpr const char* kQuerySummary = "Print rows of a running app's store, as JSON Lines";
inline constexpr const char* kTimeNote = "A TIME is like 2025-03-01T12:00:00Z, or milliseconds since the epoch.";
inline constexpr const char* kTapSummary = "Print a sample of the records that leave a step of a running app";
inline constexpr const char* kTapNote = "`status` lists the steps. A flow alone stands for its last step.";
inline constexpr const char* kSkipSummary = "Have an app pass over one record, even while it fails on it";
inline constexpr const char* kSkipNote = "The record goes to the topic of spec.onError, if there is one.";

// Ends a command's help.
void explain(CLI::App& command, const std::string& notes, std::initializer_list<const char*> examples);

// Each writes to its second argument when the command is parsed.
CLI::Option* add_manifest(CLI::App& command, std::string& path);
CLI::Option* add_start(CLI::App& command, std::string& from);
void add_timeout(CLI::App& command, std::string& timeout);
CLI::Option* add_savepoint(CLI::App& command, std::string& name, const char* help);
void add_take_flags(CLI::App& command, TakeFlags& flags);
void add_status_flags(CLI::App& command, StatusFlags& flags);
void add_query_flags(CLI::App& command, QueryFlags& flags);
void add_tap_flags(CLI::App& command, TapFlags& flags);
void add_record_flags(CLI::App& command, RecordFlags& flags);

}  // namespace millrace::cli
