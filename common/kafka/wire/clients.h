#pragma once

#include "common/kafka/cluster.h"

namespace millrace::kafka::wire {

// The built-in client, which fetches and produces whole batches. Ask `why_not_honoured` about a user's settings first.
Clients& built_in_clients();

}  // namespace millrace::kafka::wire
