#pragma once

namespace millrace::spec {

// The most workers of one app, whether a manifest, the scale subresource or the scaler's status gives the count.
inline constexpr int kMaxReplicas = 1000;

}  // namespace millrace::spec
