#include "worker/state/schema/store_schema.h"

namespace millrace::state {

// One value per key and window, for windows whose start does not tell their end. A window expires by its end. The
// changelog's key is that of a session: the key, the end (i64) and the start (i64).
constinit const StoreSchema kPeriodSchema{
    .name = "period",
    .stored_name = "period",
    .time = EntryTime::kWindowEnd,
    .tail = EntryTail::kWindowStart,
    .cleanup = ChangelogCleanup::kCompactAndDelete,
    .queried_by_start = true,
};

}  // namespace millrace::state
