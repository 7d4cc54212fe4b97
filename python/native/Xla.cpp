//===- Xla.cpp - Runs a program as a custom call of XLA -------------------===//
//
// So JAX dispatches the call, allocates its memory and gives its stream. The
// call's attributes hold the whole artifact, which therefore lives as long as
// XLA may run it, and loaded programs are merely cached.
//
//===----------------------------------------------------------------------===//

#include "Arrays.h"
#include "Program.h"
#include "Runtime/ArtifactFiles.h"
#include "XlaAbi.h"

using namespace accy::python;

namespace {
/// One artifact, by where it is loaded.
using Programs = std::map<std::optional<int>, std::shared_ptr<const Program>>;

struct Cache {
  std::mutex mutex;
  std::map<std::string, Programs, std::less<>> programs;
};
} // namespace

static Cache &cache = *new Cache;
/// XLA passes on only an error's text, so the exception itself waits here.
static thread_local std::exception_ptr lastFailure;

static std::string_view getText(const xla::Frame &frame,
                                std::string_view name) {
  const xla::Attributes &all = frame.attributes;
  auto view = [](const void *text) {
    auto [data, size] = *static_cast<const xla::Text *>(text);
    return std::string_view(data, size);
  };
  for (int64_t i = 0; i < all.count; ++i)
    if (view(all.names[i]) == name && all.kinds[i] == xla::Attributes::kText)
      return view(all.values[i]);
  throw Failure("Error", "the custom call has no " + std::string(name));
}

static std::shared_ptr<const Program> findProgram(const xla::Frame &frame,
                                                  std::optional<int> ordinal) {
  std::string_view key = getText(frame, "key");
  {
    std::scoped_lock lock(cache.mutex);
    if (auto found = cache.programs.find(key);
        found != cache.programs.end() && found->second.contains(ordinal))
      return found->second[ordinal];
  }
  auto read =
      [&](const std::string &file) -> accy::runtime::Result<std::string> {
    if (file.starts_with("report"))
      return std::string();
    // Stored calls have the first build's files under these names.
    std::string_view name = file == "plan.json"       ? "plan"
                            : file == "kernels.ptx"   ? "ptx"
                            : file == "constants.bin" ? "constants"
                                                      : std::string_view(file);
    return std::string(getText(frame, name));
  };
  auto whole = std::make_shared<const accy::runtime::Artifact>(
      take(accy::runtime::readFiles({{}, read})));
  auto program = std::make_shared<const Program>(
      std::make_shared<const Entry>(whole, whole->plan,
                                    accy::runtime::SizeSolver(whole->plan)),
      ordinal);
  std::scoped_lock lock(cache.mutex);
  return cache.programs[std::string(key)][ordinal] = program;
}

static accy::runtime::Sizes solve(const xla::Frame &frame, const Entry &entry) {
  std::vector<std::optional<accy::runtime::ArgumentSize>> given(
      frame.arguments.count);
  for (size_t i = 0; i < given.size(); ++i)
    // Packed integers come as a row of bytes, which says little of their shape.
    if (const accy::runtime::TensorType &type = entry.plan.arguments[i];
        !type.sizes.empty() && !isPacked(type.dtype)) {
      const xla::Buffer &buffer = *frame.arguments.items[i];
      given[i] = {{buffer.sizes, static_cast<size_t>(buffer.rank)}};
    }
  return take(entry.solver.solve(given));
}

/// The last result of the call is the arena.
static void run(const xla::Frame &frame, const Program &program, bool isOnHost,
                CUstream stream) {
  std::vector<Buffer> buffers;
  buffers.reserve(frame.arguments.count + frame.results.count);
  for (const xla::Buffers *row : {&frame.arguments, &frame.results})
    for (const xla::Buffer *buffer : std::span(row->items, row->count))
      buffers.push_back({std::bit_cast<uintptr_t>(buffer->data), isOnHost});
  size_t arguments = program.getPlan().arguments.size();
  size_t results = program.getPlan().results.size();
  if (std::cmp_not_equal(frame.arguments.count, arguments) ||
      std::cmp_not_equal(frame.results.count, results + 1))
    throw Failure("Error", "the custom call does not fit its program");
  std::optional<accy::runtime::Sizes> sizes;
  if (program.getPlan().isSymbolic())
    sizes = solve(frame, *program.getArtifact());
  std::span<const Buffer> all = buffers;
  program.run({.arguments = all.first(arguments),
               .results = all.subspan(arguments, results),
               .arena = isOnHost ? 0 : all.back().address,
               .sizes = sizes ? &*sizes : nullptr,
               .stream = stream});
}

/// "sim", or the ordinal of a GPU.
static std::optional<int> parsePlace(std::string_view place) {
  return place == "sim" ? std::nullopt
                        : std::optional(std::stoi(std::string(place)));
}

static xla::Error *runOnHost(const xla::Frame &frame) {
  run(frame, *findProgram(frame, parsePlace(getText(frame, "host_place"))),
      /*isOnHost=*/true, nullptr);
  return nullptr;
}

static xla::Error *runOnGpu(const xla::Frame &frame) {
  xla::Query<void *> stream = {.context = frame.context};
  xla::Query<int32_t> ordinal = {.context = frame.context};
  if (xla::Error *error = frame.api->getStream(&stream))
    return error;
  if (xla::Error *error = frame.api->getDeviceOrdinal(&ordinal))
    return error;
  if (std::string_view place = getText(frame, "gpu_place");
      place != "any" && parsePlace(place) != ordinal.answer)
    throw std::invalid_argument("the arrays are on GPU " +
                                std::to_string(ordinal.answer) +
                                ", but the function is for another device");
  run(frame, *findProgram(frame, ordinal.answer), /*isOnHost=*/false,
      static_cast<CUstream>(stream.answer));
  return nullptr;
}

template <xla::Error *(*Body)(const xla::Frame &)>
static xla::Error *handle(xla::Frame *frame) {
  // XLA first asks which version of the interface the handler speaks.
  if (xla::Extension *extension = frame->extension;
      extension && extension->type == xla::Extension::kMetadata) {
    xla::Metadata &metadata =
        *reinterpret_cast<xla::MetadataExtension *>(extension)->metadata;
    metadata.version = {};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    return Body(*frame);
  } catch (const std::exception &failure) {
    lastFailure = std::current_exception();
    xla::NewError error = {.message = failure.what()};
    return frame->api->createError(&error);
  }
}

void accy::python::bindXla(nb::module_ &module) {
  auto wrap = [](xla::Error *(*handler)(xla::Frame *)) {
    return nb::capsule(reinterpret_cast<void *>(handler));
  };
  module.attr("XLA_HOST_HANDLER") = wrap(handle<runOnHost>);
  module.attr("XLA_GPU_HANDLER") = wrap(handle<runOnGpu>);
  module.def("raise_xla_failure", [] {
    if (lastFailure)
      std::rethrow_exception(std::exchange(lastFailure, nullptr));
  });
  module.def(
      "cache_for_xla",
      [](const std::string &key, std::optional<int> ordinal,
         const Program &program) {
        std::scoped_lock lock(cache.mutex);
        cache.programs[key].emplace(ordinal,
                                    std::make_shared<const Program>(program));
      },
      nb::arg(), nb::arg().none(), nb::arg());
  module.def("forget_for_xla", [](const std::string &key) {
    Programs dropped;
    std::scoped_lock lock(cache.mutex);
    if (auto entry = cache.programs.extract(key))
      dropped = std::move(entry.mapped());
  });
}
