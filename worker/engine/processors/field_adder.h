#pragma once

#include <cstddef>
#include <memory>

#include "worker/engine/processors/fields.h"

namespace millrace::processors {

// For a set that computes all its fields itself, on a stream. `most_fixed_bytes` are what a stored entry takes beside
// its values. The other arguments must outlive the result.
std::unique_ptr<InPlaceAdder> make_field_adder(const FieldSet& fields, std::size_t most_fixed_bytes,
                                               const EntryStore& store);

}  // namespace millrace::processors
