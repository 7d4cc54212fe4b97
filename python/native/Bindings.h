//===- Bindings.h - What the parts of accy._native share ------------------===//

#ifndef ACCY_PYTHON_BINDINGS_H
#define ACCY_PYTHON_BINDINGS_H

#include "Accy-c/Compiler.h"
#include "Failure.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <string>

namespace accy::python {

namespace nb = nanobind;

/// Throws if there is an error. It needs no GIL.
void check(AccyError *error, const char *type = "Error");

/// A diagnostic may quote bytes that are not UTF-8.
nb::str toText(const std::string &bytes);

inline AccyBytes view(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

/// Owns a handle of the C API.
template <typename T, void (*destroy)(T *)>
struct Handle {
  Handle() = default;
  Handle(Handle &&other) noexcept : raw(std::exchange(other.raw, nullptr)) {}
  ~Handle() { destroy(raw); }

  T *raw = nullptr;
};

using Artifact = Handle<AccyArtifact, accyArtifactDestroy>;
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

void bindCompiler(nb::module_ &module);
void bindRuntime(nb::module_ &module);
void bindArrays(nb::module_ &module);
void bindSignature(nb::module_ &module);
void bindCall(nb::module_ &module);
void bindXla(nb::module_ &module);
void prepareSimulations();
/// Only the wheel defines this.
[[gnu::weak]] void bindTools(nb::module_ &module);

} // namespace accy::python

#endif // ACCY_PYTHON_BINDINGS_H
