//===- accy-check.cpp - Compares a program's PTX with a CPU reference -----===//

#include "Accy/Check/Expectations.h"
#include "Accy/Check/Reference.h"
#include "Accy/Compiler/Pipeline.h"
#include "Accy/Compiler/Source.h"
#include "Accy/Conversion/Frontend.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/InitAll.h"
#include "Accy/Runtime/File.h"
#include "Accy/Runtime/Invocation.h"
#include "Accy/Runtime/SimulatedDriver.h"
#include "Accy/Support/Assertions.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/OptionFlags.h"
#include "Accy/Transforms/Symbolic.h"
#include "Accy/Version.h"
#include "TestFile.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

#include <cstring>

using namespace mlir;
using namespace accy;
using check::Arrays;
using runtime::Result;
using runtime::Status;
namespace cl = llvm::cl;

namespace {

struct Flags {
  using Text = cl::opt<std::string>;

  cl::OptionCategory category{"Options"};
  cl::cat ours{category};
  Text program{cl::Positional, cl::desc("PROGRAM.mlir"), ours};

  OptionFlags options{category, kCheckTool};

  cl::opt<uint64_t> seed{"seed", cl::value_desc("N"), ours,
                         cl::desc("Of the random inputs; 0 by default")};
  cl::opt<bool> wholeNumbers{
      "whole-numbers", ours,
      cl::desc("Draw floats from -2, -1, 0, 1 and 2, and allow no error")};
  cl::list<std::string> inputs{
      "input", cl::value_desc("file.npy"), ours,
      cl::desc("The next argument, in place of random ones")};
  Text outputFolder{"output-dir", cl::value_desc("folder"), ours,
                    cl::desc("Keep inN.npy, expectedN.npy and outN.npy here")};
  cl::opt<bool> noBankConflicts{
      "no-bank-conflicts", ours,
      cl::desc("Fail if a kernel has a shared-memory bank conflict")};
  Text device{"device", cl::value_desc("sim|cuda"), cl::init("sim"), ours,
              cl::desc("Where the PTX runs; the simulator by default")};

  CompileOptions getOptions() const {
    CompileOptions chosen = options.get();
    chosen.certify = true;
    return chosen;
  }
};

} // namespace

/// For a failure that a diagnostic has already explained.
static runtime::Error reported() { return {}; }

static Status checkFlags(const Flags &flags) {
  if (flags.program.empty())
    return runtime::makeError("no program is given; see --help");
  if (llvm::Error error = checkOptions(flags.getOptions()))
    return runtime::makeError(llvm::toString(std::move(error)));
  if (hasSeveralBuilds(flags.getOptions()))
    return runtime::makeError("one target and one entry are checked at a time");
  if (flags.device != "sim" && flags.device != "cuda")
    return runtime::makeError("--device takes sim or cuda");
  if (flags.noBankConflicts && flags.device != "sim")
    return runtime::makeError("--no-bank-conflicts needs the simulator");
  return {};
}

/// Of each scalar argument, and nothing for any other.
using Scalars = SmallVector<std::optional<int64_t>>;

static Scalars getTypicalScalars(ModuleOp program) {
  func::FuncOp entry = *program.getOps<func::FuncOp>().begin();
  Scalars scalars(entry.getNumArguments());
  for (auto [number, scalar] : llvm::enumerate(scalars))
    if (auto value = readSize(entry.getArgAttr(number, kValueAttrName)))
      scalar = value->getTypical();
  return scalars;
}

static void setScalars(const Scalars &scalars, Arrays &arrays) {
  for (auto [scalar, array] : llvm::zip_equal(scalars, arrays))
    if (scalar)
      std::memcpy(array.data.data(), &*scalar, array.data.size());
}

/// The reference is the program at its typical sizes.
static Status checkTypical(const runtime::TensorType &type,
                           std::optional<int64_t> scalar,
                           const runtime::NpyArray &array) {
  runtime::ArgumentSize given = getArgumentSize(type, array);
  if (scalar && given.value != *scalar)
    return runtime::makeError("must hold the typical value, ", *scalar);
  if (type.sizes.empty() || llvm::equal(given.shape, type.shape))
    return {};
  return runtime::makeError("must have the typical sizes, those of a ",
                            runtime::TensorType{type.dtype, type.shape}.str(),
                            "; choose others with :typical= in --bound");
}

static Result<Arrays> readInputs(const Flags &flags, const runtime::Plan &plan,
                                 const Scalars &scalars) {
  if (flags.inputs.size() != plan.arguments.size())
    return runtime::makeFileError(flags.program.getValue(),
                                  "the program needs ", plan.arguments.size(),
                                  " --input, but has ", flags.inputs.size());
  Arrays arrays;
  for (const std::string &path : flags.inputs) {
    Result<runtime::NpyArray> array = runtime::readNpy(path);
    ACCY_TRY(array);
    size_t number = arrays.size();
    Status status = checkArgument(plan, number, *array);
    if (status)
      status = checkTypical(plan.arguments[number], scalars[number], *array);
    if (!status)
      return runtime::makeFileError(path, status.error().message);
    arrays.push_back(std::move(*array));
  }
  return arrays;
}

static Status keep(const std::filesystem::path &folder,
                   const std::string &prefix, const Arrays &arrays) {
  if (folder.empty())
    return {};
  ACCY_TRY(runtime::createFolder(folder));
  for (auto [i, array] : llvm::enumerate(arrays))
    ACCY_TRY(writeNpy(folder / (prefix + std::to_string(i) + ".npy"), array));
  return {};
}

static Status checkBankConflicts(const runtime::Device &device) {
  std::string text;
  ACCY_TRY(
      device.call("read the counters", device.getDriver().takeCounters, &text));
  llvm::json::Value counters = llvm::cantFail(llvm::json::parse(text));
  for (const auto &value : *counters.getAsObject()->getArray("launches")) {
    const llvm::json::Object &launch = *value.getAsObject();
    if (int64_t count = launch.getInteger("shared_bank_conflicts").value_or(0))
      return runtime::makeError("kernel ",
                                launch.getString("kernel").value_or("").str(),
                                " has ", count, " bank conflicts");
  }
  return {};
}

static Result<Arrays> runPtx(const Flags &flags,
                             const runtime::Artifact &artifact,
                             const Arrays &inputs) {
  Result<const runtime::Driver *> driver = &runtime::getSimulatedDriver();
  if (flags.device == "cuda")
    driver = runtime::getCudaDriver();
  ACCY_TRY(driver);
  auto device = runtime::Device::openFor(**driver, artifact.plan.target);
  ACCY_TRY(device);
  auto executable = runtime::Executable::load(*device, artifact);
  ACCY_TRY(executable);
  auto invocation = runtime::Invocation::create(*executable, inputs);
  ACCY_TRY(invocation);
  Result<Arrays> results = invocation->run();
  if (results && flags.noBankConflicts)
    ACCY_TRY(checkBankConflicts(**device));
  return results;
}

static check::Tolerance getTolerance(const Flags &flags, ModuleOp compiled) {
  if (flags.wholeNumbers)
    return check::Tolerance::None;
  auto math = compiled->getAttrOfType<StringAttr>(kMathAttrName);
  return math && math == "fast" ? check::Tolerance::Fast
                                : check::Tolerance::Precise;
}

static std::vector<runtime::TensorType>
getResultTypes(const runtime::Plan &plan) {
  std::vector<runtime::TensorType> types;
  types.reserve(plan.results.size());
  for (const runtime::PlanResult &result : plan.results)
    types.push_back(result.type);
  return types;
}

/// The reference takes and gives 4-bit integers as the device does.
static Arrays pack(ArrayRef<runtime::TensorType> types, Arrays arrays) {
  for (auto [type, array] : llvm::zip_equal(types, arrays))
    if (isPacked(type.dtype))
      array = {{'u', 1}, {type.getBytes()}, toDeviceBytes(type, array)};
  return arrays;
}

static Arrays unpack(ArrayRef<runtime::TensorType> types, Arrays arrays) {
  for (auto [type, array] : llvm::zip_equal(types, arrays))
    if (isPacked(type.dtype))
      array = fromDeviceBytes(type, std::move(array.data));
  return arrays;
}

/// The runtime reports assertions, so the reference has no result for them.
static void dropFlag(ModuleOp program) {
  func::FuncOp entry = *program.getOps<func::FuncOp>().begin();
  if (!entry->removeAttr(kAssertionsAttrName))
    return;
  Operation *end = entry.front().getTerminator();
  end->eraseOperand(end->getNumOperands() - 1);
  entry.setFunctionType(FunctionType::get(
      entry.getContext(), entry.getArgumentTypes(), end->getOperandTypes()));
}

/// Leaves `module` as it is, and gives what to print.
static Result<std::string> checkProgram(ModuleOp module, const Flags &flags,
                                        const std::string &entry,
                                        const std::filesystem::path &folder) {
  CompileOptions options = flags.getOptions();
  options.entry = entry;
  // The reference shares the import with the compiler, and no later stage.
  OwningOpRef<ModuleOp> program = module.clone();
  std::vector<Expectation> expectations;
  if (failed(
          importAnyProgram(*program, entry, options.bounds, &expectations)) ||
      failed(verify(*program)))
    return reported();
  OwningOpRef<ModuleOp> lowered =
      (expectations.empty() ? module : *program).clone();
  if (!expectations.empty())
    options.bounds.clear();
  FailureOr<CompiledProgram> compiled = compile(*lowered, options);
  if (failed(compiled))
    return reported();
  dropFlag(*program);
  Scalars scalars = getTypicalScalars(*program);
  fixTypicalSizes(*program);
  FailureOr<check::Reference> reference = check::Reference::create(*program);
  if (failed(reference))
    return reported();

  const runtime::Plan &plan = compiled->artifact.plan;
  std::vector<runtime::TensorType> results = getResultTypes(plan);
  Result<Arrays> inputs =
      flags.inputs.empty()
          ? drawInputs(*program, *reference, {flags.seed, flags.wholeNumbers})
          : readInputs(flags, plan, scalars);
  ACCY_TRY(inputs);
  if (flags.inputs.empty()) {
    inputs = unpack(plan.arguments, std::move(*inputs));
    setScalars(scalars, *inputs);
  }
  Arrays packed = pack(plan.arguments, *inputs);
  Arrays expected = reference->run(packed);
  ACCY_TRY(keep(folder, "in", *inputs));
  ACCY_TRY(keep(folder, "expected", unpack(results, expected)));
  Result<Arrays> actual = runPtx(flags, compiled->artifact, *inputs);
  ACCY_TRY(actual);
  ACCY_TRY(keep(folder, "out", *actual));
  Arrays given = pack(results, *actual);
  if (failed(check::meetExpectations(*program, expectations, given)))
    return reported();
  FailureOr<std::string> summary = compareResults(
      *program, packed, expected, given, getTolerance(flags, *lowered));
  if (failed(summary))
    return reported();
  if (expectations.empty())
    return *summary;
  return llvm::formatv("{0} {1}, and the reference agrees\n",
                       expectations.size(),
                       expectations.size() == 1 ? "check holds" : "checks hold")
      .str();
}

static void print(const runtime::Error &error) {
  if (error.kind == runtime::Error::Kind::Fault)
    llvm::errs() << error.message << "\n";
  else if (!error.message.empty())
    llvm::WithColor::error(llvm::errs(), "accy-check") << error.message << "\n";
}

/// Goes on after a test that fails, but not after a fault.
static Status checkTests(StringRef text, StringRef name, const Flags &flags,
                         MLIRContext &context) {
  int tests = 0, failures = 0;
  std::string requested = flags.getOptions().entry;
  for (const std::string &source : splitTestFile(text)) {
    if (!StringRef(source).contains(requested))
      continue;
    llvm::SourceMgr sources;
    OwningOpRef<ModuleOp> part = parseSource(source, name, sources, context);
    if (!part) {
      ++tests;
      ++failures;
      continue;
    }
    std::vector<std::string> entries = findTests(*part, requested);
    // The usual rule picks one, or says why there is none.
    if (entries.empty() && requested.empty() && !part->getBody()->empty())
      entries.emplace_back();
    for (const std::string &entry : entries) {
      std::filesystem::path folder = flags.outputFolder.getValue();
      if (!folder.empty())
        folder /= std::to_string(tests);
      ++tests;
      Result<std::string> summary = checkProgram(*part, flags, entry, folder);
      if (!summary && summary.error().kind == runtime::Error::Kind::Fault)
        return summary.error();
      if (!summary) {
        print(summary.error());
        ++failures;
      }
      llvm::outs() << (entry.empty() ? "" : "@" + entry + ": ")
                   << (summary ? *summary : "failed\n");
      llvm::outs().flush();
    }
  }
  if (tests == 0)
    return runtime::makeFileError(name.str(), "there is no function @",
                                  requested);
  if (failures > 0)
    return runtime::makeFileError(name.str(), failures, " of ", tests,
                                  " tests failed");
  return {};
}

static Status checkFile(const Flags &flags) {
  ACCY_TRY(checkFlags(flags));
  DialectRegistry registry;
  registerDialects(registry);
  check::registerReferenceDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  DiagnosticPrinter printer(sources, context, llvm::errs());
  std::unique_ptr<llvm::MemoryBuffer> file =
      readSourceFile(flags.program, context);
  if (!file)
    return reported();
  StringRef text = file->getBuffer(), name = file->getBufferIdentifier();
  sources.AddNewSourceBuffer(std::move(file), SMLoc());
  if (isTestFile(text))
    return checkTests(text, name, flags, context);
  OwningOpRef<ModuleOp> module = parseSource(text, name, sources, context);
  if (!module)
    return reported();
  Result<std::string> summary = checkProgram(
      *module, flags, flags.getOptions().entry, flags.outputFolder.getValue());
  ACCY_TRY(summary);
  llvm::outs() << *summary;
  return {};
}

int main(int argc, char **argv) {
  llvm::InitLLVM initLLVM(argc, argv);
  Flags flags;
  cl::HideUnrelatedOptions(flags.category);
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &os) { os << "accy-check " ACCY_VERSION "\n"; });
  std::string complaint;
  llvm::raw_string_ostream complaints(complaint);
  Status status =
      cl::ParseCommandLineOptions(
          argc, argv, "Compares a program's PTX with a CPU reference\n",
          &complaints)
          ? checkFile(flags)
          : runtime::makeError(complaint.empty()
                                   ? "invalid arguments; see --help"
                                   : StringRef(complaint).rtrim().str());
  if (status)
    return 0;
  print(status.error());
  return status.error().kind == runtime::Error::Kind::Fault ? 3 : 1;
}
