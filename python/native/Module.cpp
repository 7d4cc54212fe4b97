//===- Module.cpp - accy._native, which the package is built on -----------===//

#include "Bindings.h"

using namespace accy::python;

void accy::python::check(AccyError *error, const char *type) {
  if (!error)
    return;
  std::unique_ptr<AccyError, void (*)(AccyError *)> owned(error,
                                                          accyErrorDestroy);
  throw Failure(accyErrorIsFault(error) ? "Fault" : type,
                accyErrorGetMessage(error));
}

nb::str accy::python::toText(const std::string &bytes) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace"));
}

static void translate(const std::exception_ptr &thrown, void *) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure &failure) {
    nb::object type = nb::module_::import_("accy._errors").attr(failure.type);
    PyErr_SetObject(type.ptr(), toText(failure.what()).ptr());
  }
}

NB_MODULE(_native, module) {
  // Programs that a user's globals hold at exit are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("VERSION") = accyGetVersion();
  prepareSimulations();
  bindRuntime(module);
  bindArrays(module);
  bindSignature(module);
  bindCall(module);
  bindXla(module);
  bindCompiler(module);
  if (bindTools)
    bindTools(module);
}
