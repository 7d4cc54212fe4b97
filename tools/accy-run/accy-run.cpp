//===- accy-run.cpp - Runs an artifact on .npy files ----------------------===//

#include "CommandLine.h"
#include "Inputs.h"

#include "Accy/Runtime/File.h"
#include "Accy/Runtime/Invocation.h"
#include "Accy/Runtime/Profile.h"
#include "Accy/Runtime/SimulatedDriver.h"

#include <iomanip>
#include <iostream>

using namespace accy::runtime;
namespace fs = std::filesystem;

static Result<Executable> loadWith(const Driver &driver,
                                   const Artifact &artifact) {
  Result<int> ordinal = findDevice(driver, artifact);
  ACCY_TRY(ordinal);
  Result<std::shared_ptr<Device>> device = Device::open(driver, *ordinal);
  ACCY_TRY(device);
  return Executable::load(*device, artifact);
}

static Result<Executable> loadOnGpu(const Artifact &artifact) {
  Result<const Driver *> driver = getCudaDriver();
  ACCY_TRY(driver);
  return loadWith(**driver, artifact);
}

static Result<Executable> loadOnChosenDevice(const CommandLine &line,
                                             const Artifact &artifact) {
  setSimulatorOptions(line.simulator);
  if (line.device == DeviceChoice::Simulator || !line.profile.file.empty())
    return loadWith(getSimulatedDriver(), artifact);

  Result<Executable> onGpu = line.counters.empty()
                                 ? loadOnGpu(artifact)
                                 : makeError("only it has counters");
  if (line.device == DeviceChoice::Cuda || (line.time && !onGpu))
    return onGpu;
  if (onGpu) {
    std::cerr << "accy-run: using " << onGpu->getDevice().getInfo().name
              << "\n";
    return onGpu;
  }
  std::cerr << "accy-run: using the simulator: " << onGpu.error().message
            << "\n";
  return loadWith(getSimulatedDriver(), artifact);
}

static fs::path getResultName(size_t index) {
  return "out" + std::to_string(index) + ".npy";
}

/// Finds out before a long simulation that its results would have no home.
static Status prepareOutputs(const CommandLine &line, const Plan &plan) {
  ACCY_TRY(createFolder(line.outputFolder));
  std::vector<fs::path> files;
  files.reserve(plan.results.size() + 1);
  for (size_t i = 0; i < plan.results.size(); ++i)
    files.push_back(line.outputFolder / getResultName(i));
  if (line.counters.has_parent_path())
    ACCY_TRY(createFolder(line.counters.parent_path()));
  files.push_back(line.counters);
  for (const fs::path &file : files)
    if (std::error_code ignored; fs::is_directory(file, ignored))
      return makeFileError(file, "is a folder, not a file");
  return {};
}

static Status writeCounters(const fs::path &path, const Device &device) {
  std::string json;
  ACCY_TRY(
      device.call("read the counters", device.getDriver().takeCounters, &json));
  return writeFile(path, {json});
}

/// Results move into place only once all is written, so a full disk cannot
/// leave those of two runs side by side.
static Status writeOutputs(const CommandLine &line, const Device &device,
                           const std::vector<NpyArray> &results,
                           const fs::path &staged) {
  ACCY_TRY(createFolder(staged));
  for (size_t i = 0; i < results.size(); ++i)
    ACCY_TRY(writeNpy(staged / getResultName(i), results[i]));
  if (!line.counters.empty())
    ACCY_TRY(writeCounters(line.counters, device));
  for (size_t i = 0; i < results.size(); ++i) {
    fs::path path = line.outputFolder / getResultName(i);
    std::error_code error;
    fs::rename(staged / getResultName(i), path, error);
    if (error)
      return makeFileError(path, "cannot write: ", error.message());
  }
  return {};
}

static Status printTime(const Invocation &invocation, const Device &device) {
  Result<std::chrono::duration<double>> time = invocation.time();
  ACCY_TRY(time);
  std::cout << std::fixed << std::setprecision(2) << time->count() * 1e6
            << " us a run on " << device.getInfo().name << "\n";
  return {};
}

static Result<accy::sim::Profile> predict(const CommandLine &line,
                                          const Executable &executable,
                                          const Inputs &inputs) {
  std::vector<ProfiledArgument> arguments(inputs.files.size());
  std::vector<std::vector<std::byte>> bytes(inputs.files.size());
  for (size_t i = 0; i < inputs.files.size(); ++i)
    if (const std::optional<NpyArray> &file = inputs.files[i])
      arguments[i] = bytes[i] =
          toDeviceBytes(executable.getPlan().arguments[i], *file);
  return profile(executable, arguments, line.profile.options, &inputs.sizes);
}

/// Leaves only the builds that the command line asks for.
static Status narrow(Artifact &artifact, const CommandLine &line) {
  Result<std::vector<size_t>> numbers = artifact.findBuilds(line.entry);
  ACCY_TRY(numbers);
  std::erase_if(*numbers, [&](size_t number) {
    const std::string &target = artifact.getBuild(number).plan.target;
    return !line.target.empty() && target != line.target &&
           target != line.target + "a";
  });
  if (numbers->empty())
    return makeError("has no build for ", line.target);
  std::string report;
  artifact.keepBuilds(*numbers, report);
  return {};
}

static Status runArtifact(const CommandLine &line) {
  auto aboutArtifact = [&](const Error &error) {
    return error.kind == Error::Kind::Fault
               ? error
               : makeFileError(line.artifact, error.message);
  };
  Result<Artifact> artifact = readArtifact(line.artifact);
  ACCY_TRY(artifact);
  if (Status status = narrow(*artifact, line); !status)
    return aboutArtifact(status.error());
  Result<Inputs> inputs = readInputs(line, artifact->plan);
  ACCY_TRY(inputs);
  Result<Executable> executable = loadOnChosenDevice(line, *artifact);
  if (!executable)
    return aboutArtifact(executable.error());
  if (!line.profile.file.empty()) {
    ACCY_TRY(line.profile.prepare());
    Result<accy::sim::Profile> predicted = predict(line, *executable, *inputs);
    return predicted ? line.profile.write(*predicted)
                     : aboutArtifact(predicted.error());
  }
  Result<Invocation> invocation =
      Invocation::create(*executable, inputs->takeArrays(artifact->plan));
  if (!invocation)
    return aboutArtifact(invocation.error());
  // The device has its own copy now.
  std::string().swap(artifact->constants);

  ACCY_TRY(prepareOutputs(line, artifact->plan));
  Result<std::vector<NpyArray>> results = invocation->run();
  if (!results)
    return aboutArtifact(results.error());
  if (line.time)
    ACCY_TRY(printTime(*invocation, executable->getDevice()));

  fs::path staged = getScratchPath(line.outputFolder);
  Status written =
      writeOutputs(line, executable->getDevice(), *results, staged);
  std::error_code ignored;
  fs::remove_all(staged, ignored);
  return written;
}

static Status run(accy::tools::Arguments &arguments) {
  Result<CommandLine> line = readCommandLine(arguments);
  ACCY_TRY(line);
  return runArtifact(*line);
}

int main(int argc, char **argv) {
  return accy::tools::runTool({"accy-run", getUsage(), getOptions(), run}, argc,
                              argv);
}
