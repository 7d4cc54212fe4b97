//===- Signature.cpp - What the arrays of a call must be ------------------===//

#include "Signature.h"

#include "CAPI/Handles.h"

#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <numeric>

using namespace accy::python;
namespace runtime = accy::runtime;

int64_t CallSizes::getBytes(size_t slot) const {
  size_t result = slot - signature.numArguments;
  return slot < signature.numArguments   ? sizes.getArgumentBytes(slot)
         : result < signature.numResults ? sizes.getResultBytes(result)
                                         : sizes.getArenaBytes();
}

const Slot &CallSizes::getSlot(size_t slot, Slot &scratch) const {
  const Slot &own = signature.slots.at(slot);
  if (own.kind == Slot::Kind::Static || own.kind == Slot::Kind::Scalar)
    return own;
  scratch.dtype = own.dtype;
  scratch.bytes = getBytes(slot);
  if (own.kind == Slot::Kind::DynamicBytes) {
    scratch.shape = {scratch.bytes};
    scratch.strides = {1};
    return scratch;
  }
  std::span<const int64_t> shape =
      slot < signature.numArguments
          ? sizes.getArgumentShape(slot)
          : sizes.getResultShape(slot - signature.numArguments);
  scratch.shape.resize(shape.size());
  scratch.strides.resize(shape.size());
  // The strides of an empty tensor mean nothing, and could overflow.
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    scratch.shape[own.order[d]] = shape[d];
    scratch.strides[own.order[d]] = stride;
    stride *= scratch.bytes > 0 ? shape[d] : 1;
  }
  return scratch;
}

namespace {
/// Reads the shapes of arrays, most of which are of one type.
class ShapeReader {
public:
  /// It is valid until the next call. A tuple is a shape itself.
  std::span<const int64_t> read(nb::handle array) {
    if (!type.is(array.type())) {
      type = nb::borrow(array.type());
      api = findExchangeApi(type);
    }
    if (nb::dlpack::dltensor fields; api) {
      if (api->describe(array.ptr(), &fields) == 0)
        return {fields.shape, static_cast<size_t>(fields.ndim)};
      PyErr_Clear();
    }
    copy.clear();
    for (nb::handle size : nb::isinstance<nb::tuple>(array)
                               ? nb::borrow(array)
                               : nb::object(array.attr("shape")))
      copy.push_back(toInteger(size));
    return copy;
  }

  /// One that is too large for 64 bits stays past every bound.
  static int64_t toInteger(nb::handle value) {
    Py_ssize_t integer = PyNumber_AsSsize_t(value.ptr(), nullptr);
    if (integer == -1 && PyErr_Occurred())
      throw nb::python_error();
    return integer;
  }

private:
  nb::object type;
  const ExchangeApi *api = nullptr;
  std::vector<int64_t> copy;
};
} // namespace

static int64_t readScalar(nb::handle value, const std::string &name) {
  try {
    return ShapeReader::toInteger(value);
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_TypeError))
      throw;
    throw nb::type_error((name +
                          " is a scalar argument, so it takes an "
                          "integer, not a " +
                          nb::inst_name(value).c_str())
                             .c_str());
  }
}

static CallSizes solve(const Signature &signature, const nb::list &arrays,
                       bool takesTypical) {
  if (!signature.solver || arrays.size() < signature.numArguments)
    throw nb::type_error("the signature is static, or an argument is missing");
  size_t total = 0;
  for (const auto &[slot, name] : signature.sources)
    total += signature.slots[slot].order.size();
  std::vector<int64_t> dimensions(total);
  std::span<int64_t> rest = dimensions;
  std::vector<std::optional<runtime::ArgumentSize>> given(
      signature.numArguments);
  ShapeReader reader;
  for (const auto &[slot, name] : signature.sources) {
    nb::object array = arrays[slot];
    const Slot &own = signature.slots[slot];
    if (array.is_none())
      continue;
    if (own.kind == Slot::Kind::Scalar) {
      given[slot] = {{}, readScalar(array, name)};
      continue;
    }
    std::span<const int64_t> shape = reader.read(array);
    if (shape.size() != own.order.size())
      throw std::invalid_argument(runtime::makeError(name, " has rank ",
                                                     own.order.size(), ", not ",
                                                     shape.size())
                                      .message);
    for (size_t d = 0; d < shape.size(); ++d)
      rest[d] = shape[own.order[d]];
    given[slot] = {rest.first(shape.size())};
    rest = rest.subspan(shape.size());
  }
  using Open = runtime::SizeSolver::Open;
  runtime::Result<runtime::Sizes> sizes = signature.solver->solve(
      given, takesTypical ? Open::Typical : Open::Refused);
  if (!sizes)
    throw std::invalid_argument(sizes.error().message);
  return {signature, std::move(*sizes)};
}

/// The shape, the strides, and DLPack's code and bits.
using SlotFields =
    std::tuple<std::vector<int64_t>, std::vector<int64_t>, uint8_t, uint8_t>;

static void createSignature(Signature *self,
                            const std::vector<SlotFields> &slots,
                            size_t numArguments, bool isPyTorchs,
                            size_t numFresh) {
  new (self) Signature{{}, numArguments, isPyTorchs, numFresh};
  for (const auto &[shape, strides, code, bits] : slots) {
    int64_t bytes = std::ranges::count(shape, 0) ? 0 : bits / 8;
    for (int64_t size : shape)
      bytes *= size;
    self->slots.push_back({shape, strides, {code, bits, 1}, bytes});
  }
}

static void makeDynamic(Slot &slot, const runtime::TensorType &type,
                        std::vector<size_t> order) {
  if (type.value)
    slot.kind = Slot::Kind::Scalar;
  if (type.sizes.empty())
    return;
  slot.kind =
      isPacked(type.dtype) ? Slot::Kind::DynamicBytes : Slot::Kind::Dynamic;
  slot.order.resize(type.sizes.size());
  std::iota(slot.order.begin(), slot.order.end(), 0);
  if (order.empty())
    return;
  if (!std::ranges::is_permutation(order, slot.order))
    throw nb::value_error("an order does not name each dimension once");
  slot.order = std::move(order);
}

static void makeSymbolic(Signature &self, const Artifact &artifact,
                         std::vector<std::vector<size_t>> orders) {
  const runtime::Plan &plan = artifact.raw->getPlan();
  size_t count = plan.arguments.size() + plan.results.size();
  if (self.numArguments != plan.arguments.size() || self.slots.size() < count)
    throw nb::type_error("the signature is of another program");
  self.solver = artifact.raw->solver;
  self.numResults = plan.results.size();
  self.sources.clear();
  orders.resize(count);
  for (size_t i = 0; i < self.numArguments; ++i) {
    makeDynamic(self.slots[i], plan.arguments[i], orders[i]);
    if (self.slots[i].kind != Slot::Kind::Static)
      self.sources.emplace_back(i, plan.describeArgument(i));
  }
  for (size_t i = self.numArguments; i < count; ++i)
    makeDynamic(self.slots[i], plan.results[i - self.numArguments].type,
                orders[i]);
  if (self.slots.size() > count)
    self.slots.back().kind = Slot::Kind::DynamicBytes;
}

static nb::tuple toTuple(std::span<const int64_t> values) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(values)));
  for (Py_ssize_t i = 0; int64_t value : values)
    PyTuple_SetItem(tuple.ptr(), i++, PyLong_FromLongLong(value));
  return tuple;
}

void accy::python::bindSignature(nb::module_ &module) {
  nb::class_<Signature>(module, "Signature")
      .def("__init__", createSignature)
      .def("make_symbolic", makeSymbolic)
      .def("solve", solve, nb::keep_alive<0, 1>());
  nb::class_<CallSizes> type(module, "Sizes");
  type.def_prop_ro("symbols", [](const CallSizes &self) {
    return toTuple(self.sizes.getSymbols());
  });
  type.def_prop_ro("arena_bytes", [](const CallSizes &self) {
    return self.sizes.getArenaBytes();
  });
  type.def("get_shape", [](const CallSizes &self, size_t slot) {
    size_t result = slot - self.signature.numArguments;
    if (slot < self.signature.numArguments)
      return toTuple(self.sizes.getArgumentShape(slot));
    if (result >= self.signature.numResults)
      throw nb::index_error();
    return toTuple(self.sizes.getResultShape(result));
  });
  type.def("get_layout", [](const CallSizes &self, size_t slot) {
    Slot scratch;
    const Slot &own = self.getSlot(slot, scratch);
    return nb::make_tuple(toTuple(own.shape), toTuple(own.strides));
  });
}
