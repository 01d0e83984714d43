#pragma once

#include <memory>

#include "worker/engine/processors/processor.h"
#include "worker/serde/format.h"

namespace millrace::topology {

// Stands before the sink of a repartition topic whose records are only counted. Between two flushes, the records of a
// key become one that says how many they were and has their latest timestamp.
std::unique_ptr<processors::Processor> make_combiner(const serde::Format& key_format, processors::Context& context,
                                                     std::unique_ptr<processors::Processor> sink);

}  // namespace millrace::topology
