#include "worker/state/schema/store_schema.h"

namespace millrace::state {

// One value per key and session. A session expires by its end. The changelog's key is the key, the end (i64) and the
// start (i64).
constinit const StoreSchema kSessionSchema{
    .name = "session",
    .stored_name = "session",
    .time = EntryTime::kWindowEnd,
    .tail = EntryTail::kWindowStart,
    .cleanup = ChangelogCleanup::kCompactAndDelete,
    .caches_ids_by_key = true,
};

}  // namespace millrace::state
