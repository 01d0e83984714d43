#pragma once

#include "common/base/stored_json.h"
#include "state-backup/repository.h"

namespace millrace::backup {

// These member names are the stored format, in snapshots and in savepoints.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(File, name, object, bytes, checksum)

}  // namespace millrace::backup
