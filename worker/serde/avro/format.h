#pragma once

#include "worker/serde/base/format.h"

namespace millrace::serde::avro {

// Avro in Confluent's wire format. It reads with the schema that a record names, and then resolves to the manifest's
// schema if there is one. It writes with the manifest's, or else with the subject's latest. Both directions also throw
// RegistryError.
//
// Offline its bytes are JSON, fitted to the manifest's schema if there is one.
//
// An instance is named `avro`, or with a schema `avro:` and a hash of that. So keys of two schemas are of two formats.
extern const FormatTraits kTraits;

}  // namespace millrace::serde::avro
