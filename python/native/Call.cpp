//===- Call.cpp - Binds the arrays of one call ----------------------------===//

#include "Call.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>

#include <algorithm>

using namespace accy::python;

Call::Call(const Signature &signature, const nb::list &arrays,
           const CallSizes *sizes)
    : signature(signature), sizes(sizes), buffers(signature.slots.size()),
      owners(signature.isPyTorchs ? 0 : buffers.size()) {
  if (arrays.size() != buffers.size())
    throw nb::type_error("the call does not have an array for each slot");
  if (sizes ? &sizes->signature != &signature : signature.solver.has_value())
    throw nb::type_error("the call does not have sizes of its signature");
  size_t slot = 0;
  for (nb::handle array : arrays) {
    bool isLeft = (array.is_none() && slot >= signature.numArguments) ||
                  signature.slots[slot].kind == Slot::Kind::Scalar;
    if (!isLeft && !bind(slot, array))
      misfits.push_back(slot);
    ++slot;
  }
}

const Slot &Call::getSlot(size_t slot) {
  return sizes ? sizes->getSlot(slot, dynamicSlot) : signature.slots.at(slot);
}

int64_t Call::getBytes(size_t slot) const {
  return sizes ? sizes->getBytes(slot) : signature.slots[slot].bytes;
}

static bool fits(const nb::dlpack::dltensor &tensor, const Slot &slot) {
  if (tensor.dtype != slot.dtype ||
      !std::ranges::equal(std::span(tensor.shape, tensor.ndim), slot.shape))
    return false;
  if (slot.bytes == 0)
    return true;
  for (size_t d = 0; d < slot.shape.size(); ++d)
    if (slot.shape[d] > 1 &&
        (!tensor.strides || tensor.strides[d] != slot.strides[d]))
      return false;
  // PyTorch's lazy zeros have no memory.
  return tensor.data != nullptr;
}

bool Call::bindTensor(size_t slot, nb::handle tensor) {
  if (!type.is(tensor.type())) {
    type = nb::borrow(tensor.type());
    api = findExchangeApi(type);
    isNegated = nb::getattr(type, "is_neg", nb::none());
  }
  bool isFresh = slot >= signature.numArguments &&
                 slot < signature.numArguments + signature.numFresh;
  // DLPack cannot say that a tensor is read-only or negated, so this way is
  // only for PyTorch's, which can be asked.
  if (!api || isNegated.is_none() ||
      (!isFresh && isNegated(tensor).is(Py_True)) ||
      (!signature.isPyTorchs && tensor.attr("requires_grad").is(Py_True)))
    return false;
  nb::dlpack::dltensor fields;
  if (api->describe(tensor.ptr(), &fields) != 0) {
    PyErr_Clear();
    return false;
  }
  auto [kind, ordinal] = fields.device;
  bool isOnGpu = kind == nb::device::cuda::value;
  if (!fits(fields, getSlot(slot)) ||
      (!isOnGpu && kind != nb::device::cpu::value))
    return false;
  bindAddress(slot, std::bit_cast<uintptr_t>(fields.data) + fields.byte_offset,
              isOnGpu ? std::optional(ordinal) : std::nullopt, tensor,
              /*isReadOnly=*/false);
  if (isOnGpu && !signature.isPyTorchs)
    libraries.insert(api);
  return true;
}

bool Call::bind(size_t slot, nb::handle array) {
  if (signature.isPyTorchs || !nb::isinstance<Memory>(array))
    return bindTensor(slot, array);
  const Slot &wanted = getSlot(slot);
  const auto &[block, shape, dtype] = nb::cast<const Memory &>(array);
  if (shape != wanted.shape || dtype != wanted.dtype)
    return false;
  buffers[slot] = {.address = block->address, .block = block};
  owners[slot].reset();
  gpus.insert(block->gpu.device->getInfo().ordinal);
  return true;
}

void Call::bindAddress(size_t slot, uintptr_t address, std::optional<int> gpu,
                       nb::handle owner, bool isReadOnly) {
  buffers.at(slot) = {address, !gpu, isReadOnly};
  if (!signature.isPyTorchs)
    owners[slot] = nb::borrow(owner);
  if (gpu && !gpus.contains(*gpu))
    gpus.insert(*gpu);
}

Memory Call::provideResult(size_t slot, const Program &program,
                           uintptr_t stream, std::optional<size_t> donated) {
  const Slot &wanted = getSlot(slot);
  Gpu &gpu = *program.getGpu();
  BlockPtr block;
  if (donated && !buffers.at(*donated).isOnHost &&
      !buffers[*donated].isReadOnly) {
    block = buffers[*donated].block;
    if (!block)
      block = std::make_shared<Block>(gpu, buffers[*donated].address,
                                      hold(owners[*donated]));
  } else {
    Scope scope(*gpu.device);
    CUstream user = toStream(stream);
    block = gpu.pool->take(wanted.bytes, gpu.findCapture(user)
                                             ? std::nullopt
                                             : std::optional(user));
  }
  buffers[slot] = {.address = block->address, .block = block};
  return {block, wanted.shape, wanted.dtype};
}

std::optional<std::pair<size_t, size_t>> Call::findOverlappingResults() const {
  std::vector<std::tuple<bool, uintptr_t, size_t>> starts;
  for (size_t slot = signature.numArguments; slot < buffers.size(); ++slot)
    if (buffers[slot].address && getBytes(slot) > 0)
      starts.emplace_back(buffers[slot].isOnHost, buffers[slot].address, slot);
  std::ranges::sort(starts);
  for (size_t i = 1; i < starts.size(); ++i) {
    auto [isOnHost, start, slot] = starts[i - 1];
    auto [isNextOnHost, next, nextSlot] = starts[i];
    if (isOnHost == isNextOnHost && next < start + getBytes(slot))
      return std::minmax({slot, nextSlot});
  }
  return std::nullopt;
}

std::vector<CUstream> Call::getProducers() const {
  std::vector<CUstream> streams;
  for (const ExchangeApi *library : libraries) {
    CUstream stream = nullptr;
    if (library->getCurrentStream(nb::device::cuda::value, *gpus.begin(),
                                  &stream) != 0)
      throw nb::python_error();
    streams.push_back(toStream(std::bit_cast<uintptr_t>(stream)));
  }
  return streams;
}

uintptr_t Call::getCurrentStream() const {
  std::vector<CUstream> streams = getProducers();
  return streams.empty() ? 0 : std::bit_cast<uintptr_t>(streams.front());
}

void Call::run(const Program &program, uintptr_t stream, Replay *replay,
               double *seconds) const {
  const accy::runtime::Plan &plan = program.getPlan();
  Gpu *gpu = program.getGpu();
  size_t count = plan.arguments.size() + plan.results.size();
  if (signature.numArguments != plan.arguments.size() || buffers.size() < count)
    throw nb::type_error("the call is of another program");
  for (int ordinal : gpus)
    if (!gpu || ordinal != gpu->device->getInfo().ordinal)
      throw nb::value_error("an array is not on the program's GPU");

  std::span<const Buffer> all = buffers;
  Run run = {.arguments = all.first(plan.arguments.size()),
             .results = all.subspan(plan.arguments.size(), plan.results.size()),
             .numFresh = signature.numFresh,
             .arena = all.size() > count ? all.back().address : 0,
             .sizes = sizes ? &sizes->sizes : nullptr,
             .stream = toStream(stream),
             .producers = getProducers(),
             .replay = replay,
             .seconds = seconds};
  nb::list borrowed;
  for (size_t slot = 0; slot < owners.size(); ++slot)
    if (owners[slot].is_valid() && !buffers[slot].isOnHost)
      borrowed.append(owners[slot]);
  if (!borrowed.empty())
    run.kept.push_back(hold(std::move(borrowed)));
  {
    nb::gil_scoped_release unlocked;
    program.run(std::move(run));
  }
  dropReleasedObjects();
}

void accy::python::bindCall(nb::module_ &module) {
  nb::class_<Replay>(module, "Replay").def(nb::init<>());
  nb::class_<Call> type(module, "Call");
  type.def(nb::init<const Signature &, const nb::list &, const CallSizes *>(),
           nb::arg(), nb::arg(), nb::arg().none() = nb::none(),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 4>());
  type.def_ro("misfits", &Call::misfits);
  type.def_ro("gpus", &Call::gpus);
  type.def("bind", &Call::bind);
  type.def("bind_address", &Call::bindAddress, nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg());
  type.def("find_overlapping_results", &Call::findOverlappingResults);
  type.def("get_current_stream", &Call::getCurrentStream);
  type.def(
      "run",
      [](const Call &self, const Program &program, uintptr_t stream,
         Replay *replay) { self.run(program, stream, replay, nullptr); },
      nb::arg(), nb::arg(), nb::arg().none());
  type.def("time", [](const Call &self, const Program &program) {
    double seconds = 0;
    self.run(program, 0, nullptr, &seconds);
    return seconds;
  });

  auto memory = nb::borrow<nb::class_<Memory>>(nb::type<Memory>());
  memory.def(
      "__init__",
      [](Memory *self, Call &call, size_t slot, const Program &program,
         uintptr_t stream, std::optional<size_t> donated) {
        new (self) Memory(call.provideResult(slot, program, stream, donated));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}
