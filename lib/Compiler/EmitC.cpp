//===- EmitC.cpp - An artifact as C that needs only the CUDA driver -------===//

#include "Accy/Compiler/EmitC.h"
#include "Accy/Support/Words.h"

#include "EmitCEntry.h"
#include "EmitCRun.h"
#include "EmitCSizes.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace accy;
using namespace accy::runtime;
using llvm::formatv;
using llvm::StringRef;

static constexpr const char *kHeaderStart =
                                R"(// Written by accy-compile --emit=c.
//
// Each pointer is a device address that is aligned to 16 bytes, of a dense
// buffer that is padded to a multiple of 4. Only const ones may overlap. An
// arena is scratch with any contents, one for each run that is in flight.

#ifndef {0}_H_
#define {0}_H_

#include <cuda.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

typedef struct {0}_module {0}_module;

// The device's context must be current, here and in every other call.
CUresult {0}_load(CUdevice device, {0}_module **module);
void {0}_unload({0}_module *module);
)",
                            *kHeaderEnd = R"(
#ifdef __cplusplus
}
#endif

#endif
)";

static constexpr const char *kSourceStart = R"(
#include <stdlib.h>

#define ACCY_TRY(call) \
  do { CUresult code = (call); if (code != CUDA_SUCCESS) return code; } while (0)

struct accy_kernel { const char *name; int shared_bytes; };

// One entry, compiled for one target.
struct accy_build {
  int entry, capability, is_exact, shared_bytes;
  const char *ptx, *cubin;
  const struct accy_kernel *kernels;
  int launches;
  CUresult (*run)(const CUfunction *, int, const CUdeviceptr *, CUstream);
};

struct accy_entry {
  const struct accy_build *build;
  CUmodule code;
  CUfunction *kernels;
};
)";

static constexpr const char *kLoader = R"(
struct {0}_module {{
  int multiprocessors;
  CUdeviceptr constants;
  struct accy_entry entries[{1}];
};

static CUresult accy_load_entry(struct accy_entry *entry, int capability) {{
  const struct accy_build *build = entry->build;
  if (!build) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (!build->launches) return CUDA_SUCCESS;
  // A cubin serves one family, and a driver older than ptxas may refuse it.
  if (!build->cubin || capability / 10 != build->capability / 10 ||
      cuModuleLoadDataEx(&entry->code, build->cubin, 0, NULL, NULL) != CUDA_SUCCESS)
    ACCY_TRY(cuModuleLoadDataEx(&entry->code, build->ptx, 0, NULL, NULL));
  entry->kernels = calloc((size_t)build->launches, sizeof(CUfunction));
  if (!entry->kernels) return CUDA_ERROR_OUT_OF_MEMORY;
  for (int i = 0; i < build->launches; ++i) {{
    ACCY_TRY(cuModuleGetFunction(&entry->kernels[i], entry->code, build->kernels[i].name));
    if (build->kernels[i].shared_bytes)
      ACCY_TRY(cuFuncSetAttribute(entry->kernels[i],
                                  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                  build->kernels[i].shared_bytes));
  }
  return CUDA_SUCCESS;
}

static CUresult accy_load(CUdevice device, {0}_module *module) {{
  int major = 0, minor = 0, shared_bytes = 0;
  ACCY_TRY(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  ACCY_TRY(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  ACCY_TRY(cuDeviceGetAttribute(
      &shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device));
  ACCY_TRY(cuDeviceGetAttribute(
      &module->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  int capability = 10 * major + minor;
  for (size_t i = 0; i < sizeof accy_builds / sizeof *accy_builds; ++i) {{
    const struct accy_build *build = &accy_builds[i];
    struct accy_entry *entry = &module->entries[build->entry];
    if ((build->is_exact ? capability == build->capability : capability >= build->capability) &&
        build->shared_bytes <= shared_bytes &&
        (!entry->build || entry->build->capability < build->capability))
      entry->build = build;
  }
  for (int i = 0; i < {1}; ++i) ACCY_TRY(accy_load_entry(&module->entries[i], capability));
  // The text's final zero goes too, so that there is never nothing to copy.
  ACCY_TRY(cuMemAlloc(&module->constants, sizeof accy_constants + 3));
  ACCY_TRY(cuMemcpyHtoDAsync(module->constants, accy_constants, sizeof accy_constants, NULL));
  return cuStreamSynchronize(NULL);
}

CUresult {0}_load(CUdevice device, {0}_module **module) {{
  {0}_module *made = calloc(1, sizeof *made);
  CUresult code = made ? accy_load(device, made) : CUDA_ERROR_OUT_OF_MEMORY;
  if (code == CUDA_SUCCESS) *module = made;
  else {0}_unload(made);
  return code;
}

void {0}_unload({0}_module *module) {{
  if (!module) return;
  for (int i = 0; i < {1}; ++i) {{
    if (module->entries[i].code) cuModuleUnload(module->entries[i].code);
    free(module->entries[i].kernels);
  }
  if (module->constants) cuMemFree(module->constants);
  free(module);
}
)";

/// Prints its code and its run, and gives its row of the table of builds.
static std::string emitBuild(llvm::raw_ostream &os, const BuildView &build,
                             size_t number, size_t entry) {
  const auto &[plan, ptx, cubin] = build;
  quote(os << formatv("\nstatic const char accy_ptx_{0}[] =\n", number), ptx,
        /*wraps=*/true);
  if (!cubin.empty())
    quote(
        os << formatv(
            ";\n\nstatic _Alignas(16) const char accy_cubin_{0}[] =\n", number),
        cubin, /*wraps=*/true);
  os << formatv(
      ";\n\nstatic const struct accy_kernel accy_kernels_{0}[] = {{\n", number);
  llvm::StringMap<int64_t> sharedBytes;
  int64_t most = 0;
  for (const Launch &launch : plan.launches) {
    int64_t &bytes = sharedBytes[launch.kernel];
    most = std::max(most, bytes = std::max(bytes, launch.sharedBytes));
  }
  for (const Launch &launch : plan.launches) {
    quote(os << "  {", launch.kernel);
    os << ", " << sharedBytes[launch.kernel] << "},\n";
  }
  os << formatv("  {{NULL, 0}\n};\n\n"
                "static CUresult accy_run_{0}(const CUfunction *kernels, int "
                "multiprocessors,\n"
                "    const CUdeviceptr *buffers, CUstream stream) ",
                number);
  mlir::raw_indented_ostream indented(os);
  auto body = indented.scope("{\n", "}\n");
  indented << "(void)kernels, (void)multiprocessors, (void)buffers, "
              "(void)stream, (void)accy_compute;\n";
  emitRun(indented, plan);
  StringRef capability = StringRef(plan.target).drop_until(llvm::isDigit);
  return formatv("  {{{0}, {1}, {2}, {3}, accy_ptx_{4}, {5}, accy_kernels_{4}, "
                 "{6}, accy_run_{4}},\n",
                 entry, capability.take_while(llvm::isDigit),
                 capability.ends_with("a") ? 1 : 0, most, number,
                 cubin.empty() ? "NULL"
                               : "accy_cubin_" + std::to_string(number),
                 plan.launches.size());
}

CFiles accy::emitC(const Artifact &artifact, StringRef name) {
  std::string prefix = getWords(name);
  if (prefix.empty() || llvm::isDigit(prefix[0]) ||
      StringRef(prefix).split('_').first == "accy")
    prefix = "model" + (prefix.empty() ? "" : "_" + prefix);
  bool isSymbolic = false;
  for (size_t number = 0; number < artifact.countBuilds(); ++number)
    isSymbolic |= artifact.getBuild(number).plan.isSymbolic();
  llvm::StringSet<> taken{"module", "load", "unload"};
  llvm::MapVector<StringRef, CEntry> functions;
  for (size_t number = 0; number < artifact.countBuilds(); ++number)
    if (const Plan &plan = artifact.getBuild(number).plan;
        !functions.contains(plan.entry)) {
      std::string words = getWords(plan.entry);
      // Neither another name of this header, nor a type of the system's.
      if (std::string tail = "_" + words;
          tail.ends_with("_ARENA_BYTES") || tail.ends_with("_t") ||
          (isSymbolic && tail.ends_with("_sizes")))
        words += "_run";
      words = claim(taken, words.empty() ? "run" : words);
      functions.try_emplace(plan.entry, plan, prefix, prefix + "_" + words);
    }

  CFiles files;
  llvm::raw_string_ostream header(files.header), os(files.source);
  header << formatv(kHeaderStart, prefix);
  for (const auto &[_, function] : functions)
    function.declare(header);
  header << kHeaderEnd;

  os << files.header << kSourceStart << kCArithmetic;
  std::string rows;
  for (size_t number = 0; number < artifact.countBuilds(); ++number) {
    BuildView build = artifact.getBuild(number);
    rows += emitBuild(os, build, number,
                      functions.find(build.plan.entry) - functions.begin());
  }
  os << "\nstatic const struct accy_build accy_builds[] = {\n"
     << rows << "};\n\nstatic const char accy_constants[] =\n";
  quote(os, artifact.constants, /*wraps=*/true);
  os << ";\n" << formatv(kLoader, prefix, functions.size());
  for (auto [number, entry] : llvm::enumerate(functions))
    entry.second.define(os, number);
  return files;
}
