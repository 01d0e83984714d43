// Generated from common/api/fields/spec.py by `make generate`. Do not edit.
// clang-format off

#pragma once

#include <optional>
#include <vector>

#include "common/api/reader.h"
#include "common/api/stream_app.h"
#include "common/api/values.h"

namespace millrace::spec {

// Reads `spec` into `out`, which must hold the app's name and namespace already.
void read_spec(Reader& reader, const Node* node, const ParseOptions& options, StreamApp& out);

std::optional<DataClient> read_data_client(Reader& reader, const Node* node);
std::optional<ErrorAction> read_error_action(Reader& reader, const Node* node);
std::optional<Guarantee> read_guarantee(Reader& reader, const Node* node);
std::optional<DeletionPolicy> read_deletion_policy(Reader& reader, const Node* node);

// What `kafka.config` allows.
const std::vector<ClientSetting>& client_settings();

}  // namespace millrace::spec
