#include "worker/state/schema/store_schema.h"

namespace millrace::state {

// One value per key, kept until it is deleted. The changelog's key is the key itself.
constinit const StoreSchema kKeyValueSchema{
    .name = "key-value",
    .stored_name = "keyValue",
    .cleanup = ChangelogCleanup::kCompact,
};

}  // namespace millrace::state
