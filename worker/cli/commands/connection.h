#pragma once

#include <string>
#include <string_view>

#include "worker/cli/commands/commands.h"
#include "worker/runtime/config/options.h"

// From a manifest and flags to the options of a command that talks to Kafka. These throw UsageError.
namespace millrace::cli {

runtime::WorkerOptions connection_options(const ConnectionFlags& flags, const spec::StreamApp& app);

Millis duration_flag(std::string_view flag, const std::string& text);

// Where a reset starts: a time, or nothing for `earliest`.
std::optional<Millis> start_flag(std::string_view flag, const std::string& text);

[[noreturn]] void refuse_flag(std::string_view flag, std::string_view text, const std::string& fault);

}  // namespace millrace::cli
