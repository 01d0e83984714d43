#pragma once

#include "common/api/status.h"

namespace millrace::op {

using api::Condition;
using api::Release;
using api::RolloutStatus;
using api::ScalingStatus;
using api::Status;
using api::StreamSnapshotStatus;
using api::TenancyStatus;
using api::TopicOffsets;

// A time as a status stores it. A finer one would differ from its stored form, and be written again and again.
inline Millis whole_seconds(Millis time) { return time - (time % 1000); }

}  // namespace millrace::op
