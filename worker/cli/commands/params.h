#pragma once

#include <map>
#include <string>

#include "common/api/stream_app.h"
#include "common/identity/secret.h"
#include "worker/cli/commands/commands.h"
#include "worker/plan/layout.h"

// The params and Secrets of a topology, from flags, the environment and files. All throw UsageError, which quotes no
// secret.
namespace millrace::cli {

// Applies --param, and fills in the secret params that have a value somewhere. `declares` lets --param add new names.
void give_params(spec::StreamApp& app, const ParamFlags& flags, bool declares);

// For a command that processes records.
void require_secret_params(const spec::StreamApp& app);

// Those that `call` steps name.
std::map<std::string, identity::SecretData> call_secrets(const topology::Layout& layout, const ParamFlags& flags);

}  // namespace millrace::cli
