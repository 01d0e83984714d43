#include "worker/state/schema/store_schema.h"

namespace millrace::state {

// One value per key and window start, or several if the store keeps duplicates. The changelog's key is the key, the
// start (i64) and the sequence number (i32).
constinit const StoreSchema kWindowSchema{
    .name = "window",
    .stored_name = "window",
    .time = EntryTime::kWindowStart,
    .tail = EntryTail::kSequence,
    .cleanup = ChangelogCleanup::kCompactAndDelete,
};

}  // namespace millrace::state
