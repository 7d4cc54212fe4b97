//===- Runtime.cpp - Binds artifacts, GPUs and programs -------------------===//

#include "Accy/Runtime/Profile.h"
#include "Bindings.h"
#include "CAPI/Handles.h"
#include "Program.h"
#include "Runtime/ArtifactFiles.h"
#include "Signature.h"

#include <nanobind/stl/pair.h>

using namespace accy::python;
namespace runtime = accy::runtime;

static void bindArtifact(nb::module_ &module) {
  nb::class_<Artifact> type(module, "Artifact");
  type.def_static("create", [](const nb::bytes &plan, const nb::bytes &ptx,
                               const nb::bytes &constants,
                               const nb::bytes &report) {
    Artifact artifact;
    check(accyArtifactCreate(
        {view(plan), view(ptx), view(constants), view(report)}, &artifact.raw));
    return artifact;
  });
  type.def_static("read", [](const nb::bytes &folder) {
    Artifact artifact;
    check(accyArtifactRead(folder.c_str(), &artifact.raw));
    return artifact;
  });
  type.def_static("from_files", [](const nb::dict &files) {
    auto read = [&](const std::string &name) -> runtime::Result<std::string> {
      if (!files.contains(name.c_str()))
        return runtime::makeError(name, " is missing");
      auto bytes = nb::cast<nb::bytes>(files[name.c_str()]);
      return std::string(bytes.c_str(), bytes.size());
    };
    Artifact artifact;
    artifact.raw = new AccyArtifact(take(runtime::readFiles({{}, read})),
                                    take(read(runtime::kReportFile)));
    return artifact;
  });
  type.def_prop_ro("files", [](const Artifact &self) {
    nb::dict files;
    take(runtime::visitFiles(
        *self.raw->contents, self.raw->report,
        [&](const std::string &name, std::string_view contents) {
          files[name.c_str()] = nb::bytes(contents.data(), contents.size());
          return runtime::Status();
        }));
    return files;
  });
  type.def_prop_ro("builds", [](const Artifact &self) {
    std::vector<std::pair<nb::str, nb::str>> builds;
    const runtime::Artifact &whole = *self.raw->contents;
    for (size_t number = 0; number < whole.countBuilds(); ++number) {
      const runtime::Plan &plan = whole.getBuild(number).plan;
      builds.emplace_back(toText(plan.entry), toText(plan.target));
    }
    return builds;
  });
  type.def("get_entry", [](const Artifact &self, const char *name) {
    Artifact entry;
    check(accyArtifactGetEntry(self.raw, name, &entry.raw));
    return entry;
  });
  type.def("write", [](const Artifact &self, const nb::bytes &folder) {
    check(accyArtifactWrite(self.raw, folder.c_str()));
  });
  for (auto [name, member] :
       {std::pair("plan", &AccyArtifactFiles::plan),
        std::pair("ptx", &AccyArtifactFiles::ptx),
        std::pair("constants", &AccyArtifactFiles::constants),
        std::pair("report", &AccyArtifactFiles::report)})
    type.def_prop_ro(name, [member](const Artifact &self) {
      AccyBytes bytes = accyArtifactGetFiles(self.raw).*member;
      return nb::bytes(bytes.data, bytes.size);
    });
}

/// The name and the compute capability of each GPU, none of which is opened.
static std::vector<std::pair<std::string, int>> listGpus() {
  if (runtime::isWithoutGpu())
    return {};
  std::vector<std::pair<std::string, int>> gpus;
  for (const runtime::DeviceInfo &info :
       take(runtime::Device::list(*take(runtime::getCudaDriver()))))
    gpus.emplace_back(info.name, info.capability);
  return gpus;
}

/// The profile as JSON, as a table and as a trace.
static std::vector<nb::bytes>
profile(const Program &program,
        const std::vector<std::optional<nb::bytes>> &arguments,
        double memoryGbps, const std::string &ptxas, bool runsEveryBlock,
        const CallSizes *sizes) {
  std::vector<runtime::ProfiledArgument> contents(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const std::optional<nb::bytes> &bytes = arguments[i])
      contents[i] = std::as_bytes(std::span(bytes->c_str(), bytes->size()));
  accy::sim::Profile profile;
  {
    nb::gil_scoped_release unlocked;
    simulate(program.getArtifact(), [&](const runtime::Executable &executable) {
      profile = take(runtime::profile(executable, contents,
                                      {memoryGbps, ptxas, runsEveryBlock},
                                      sizes ? &sizes->sizes : nullptr));
    });
  }
  std::vector<nb::bytes> texts;
  for (const std::string &text :
       {toJson(profile), toTable(profile), toTrace(profile)})
    texts.emplace_back(text.data(), text.size());
  return texts;
}

void accy::python::bindRuntime(nb::module_ &module) {
  module.def("profile", profile, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none());
  bindArtifact(module);
  module.def("list_gpus", listGpus, ReleaseGil());
  module.def(
      "find_gpu",
      [](const Artifact &artifact) {
        return take(runtime::findDevice(*take(runtime::getCudaDriver()),
                                        *artifact.raw->contents,
                                        artifact.raw->getPlan().entry));
      },
      ReleaseGil());
  nb::class_<Program>(module, "Program")
      .def(
          "__init__",
          [](Program *self, const Artifact &artifact, std::optional<int> gpu,
             const Program *sibling) {
            nb::gil_scoped_release unlocked;
            new (self)
                Program(std::make_shared<const Entry>(artifact.raw->contents,
                                                      artifact.raw->getPlan(),
                                                      artifact.raw->solver),
                        gpu, sibling);
          },
          nb::arg(), nb::arg().none(), nb::arg().none());
}
