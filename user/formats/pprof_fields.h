#pragma once

#include <cstdint>

// Field numbers of pprof's profile.proto. Those from 1000 up are bpfsamp's own: other readers skip
// them, and a tool that rewrites the profile drops them, so they never describe other samples.
namespace bpfsamp::formats::pprof {

enum class Profile : uint32_t {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kString = 6,
  kTime = 9,
  kDuration = 10,
  kPeriodType = 11,
  kPeriod = 12,
  kComment = 13,
  kDefaultSampleType = 14,
  kDescription = 1000,  // The JSON format without rows.
};
enum class ValueType : uint32_t { kType = 1, kUnit = 2 };
enum class Sample : uint32_t {
  kLocations = 1,
  kValues = 2,
  kLabel = 3,
  kEvent = 1000,      // Its index.
  kHistogram = 1001,  // As in the JSON format.
  kSlices = 1002,     // These three as in PackedSlices.
  kSliceTotals = 1003,
  kSliceBuckets = 1004,
};
enum class Label : uint32_t { kKey = 1, kString = 2, kNumber = 3 };
enum class Mapping : uint32_t {
  kId = 1,
  kStart = 2,
  kLimit = 3,
  kOffset = 4,
  kFile = 5,
  kBuildId = 6,
  kHasFunctions = 7,
  kHasFiles = 8,
  kHasLines = 9,
  kHasInlines = 10,
};
enum class Location : uint32_t { kId = 1, kMapping = 2, kAddress = 3, kLine = 4 };
enum class Line : uint32_t { kFunction = 1, kNumber = 2, kOffset = 1000, kIsSampled = 1001 };
enum class Function : uint32_t {
  kId = 1,
  kName = 2,
  kSystemName = 3,
  kFile = 4,
  kStartLine = 5,
  kRuntime = 1000
};

}  // namespace bpfsamp::formats::pprof
