#pragma once

#include <functional>
#include <vector>

#include "worker/engine/processors/processor.h"

namespace millrace::processors {

// One aggregation with a port for each of `adds`. `aggregation` gives it for the one `add` that stands for them all.
Factory cogroup(std::vector<Folder> adds, std::function<Factory(Folder add)> aggregation);

}  // namespace millrace::processors
