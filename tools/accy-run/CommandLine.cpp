//===- CommandLine.cpp - The options of accy-run --------------------------===//

#include "CommandLine.h"

using namespace accy::runtime;

std::string_view accy::runtime::getUsage() {
  return R"(Runs an artifact of accy-compile on a GPU or on the simulator.

usage: accy-run ARTIFACT [--input=FILE.npy]... --output-dir=FOLDER [options]
       accy-run ARTIFACT [--input=FILE.npy]... --profile=FILE [options]

  --input=FILE.npy       The next argument. bf16 is stored as uint16, fp8 as
                         uint8 and i1 as bool.
  --input=random         The next argument is a seeded array of its type. A dynamic
                         size that no other input fixes is the typical one.
  --input=random:4x500   The same, of this shape.
  --input=N              The next argument is a scalar argument of this value.
  --output-dir=FOLDER    Result N is written to FOLDER/outN.npy.
  --entry=NAME           The entry, if not the artifact's first.
  --target=GPU           Take the build for this target, and no other.
  --device=auto|cuda|sim auto, the default, takes a GPU if one can load the
                         artifact, and says what it took.
  --help, --version

On a GPU:
  --time                 Print the median time of a run, by device events.

On the simulator:
  --counters=FILE        Write each launch's counters as JSON.
  --instruction-limit=N  Stop a block after N warp instructions; 0 is no limit.
  --threads=N            Host threads; 0, the default, is one for each core.
  --no-race-checks       Do not look for races and missing proxy fences.

)" ACCY_PROFILE_HELP R"(
The exit status is 0, or 1 after an error, or 3 after a simulator fault.
)";
}

std::vector<std::string_view> accy::runtime::getOptions() {
  std::vector<std::string_view> options = {
      "--input=",   "--output-dir=",    "--device=",
      "--time",     "--counters=",      "--instruction-limit=",
      "--threads=", "--no-race-checks", "--entry=",
      "--target="};
  tools::addProfileFlags(options);
  return options;
}

static Status checkCombination(const CommandLine &line) {
  if (line.artifact.empty())
    return makeError("name the artifact's folder; see --help");
  if (!line.profile.file.empty()) {
    if (line.time || line.device == DeviceChoice::Cuda)
      return makeError("--profile predicts without a GPU, so it does not go "
                       "with ",
                       line.time ? "--time" : "--device=cuda");
    if (!line.outputFolder.empty() || !line.counters.empty())
      return makeError("--profile computes no results and no counts, so it "
                       "does not go with --output-dir or --counters");
    return {};
  }
  if (line.outputFolder.empty())
    return makeError("name a folder for the results with --output-dir");
  if (!line.counters.empty() &&
      (line.time || line.device == DeviceChoice::Cuda))
    return makeError("--counters needs the simulator, so it does not go with ",
                     line.time ? "--time" : "--device=cuda");
  if (line.time && line.device == DeviceChoice::Simulator)
    return makeError(
        "--time needs a GPU; --profile predicts the time without one");
  return {};
}

Result<CommandLine>
accy::runtime::readCommandLine(tools::Arguments &arguments) {
  const std::vector<std::string> &words = arguments.words;
  if (words.size() > 1)
    return makeError("unexpected '", words[1],
                     "'; arrays are given with --input");
  Result<size_t> device =
      arguments.takeChoice("--device", {"auto", "cuda", "sim"});
  ACCY_TRY(device);
  std::vector<std::string> inputs = arguments.takeAll("--input");
  CommandLine line = {.artifact = words.empty() ? "" : words[0],
                      .entry = arguments.take("--entry"),
                      .target = arguments.take("--target"),
                      .inputs = {inputs.begin(), inputs.end()},
                      .outputFolder = arguments.take("--output-dir"),
                      .counters = arguments.take("--counters"),
                      .device = static_cast<DeviceChoice>(*device),
                      .time = arguments.takeSwitch("--time")};
  ACCY_TRY(arguments.takeSimulatorOptions(line.simulator));
  Result<tools::ProfileFlags> profile = tools::takeProfileFlags(arguments);
  ACCY_TRY(profile);
  line.profile = *profile;
  ACCY_TRY(checkCombination(line));
  return line;
}
