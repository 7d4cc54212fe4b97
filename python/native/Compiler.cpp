//===- Compiler.cpp - Binds Accy-c/Compiler.h -----------------------------===//

#include "Accy/Dialect/Accy/Size.h"
#include "Bindings.h"
#include "CAPI/Handles.h"

#include "llvm/ADT/StringExtras.h"

#include <nanobind/stl/pair.h>

using namespace accy::python;

using Builder = Handle<AccyBuilder, accyBuilderDestroy>;
using Values = std::vector<AccyValue>;
using OptionalText = std::optional<std::string>;

static void checkProgram(AccyError *error) { check(error, "CompileError"); }

static const char *orNull(const OptionalText &text) {
  return text ? text->c_str() : nullptr;
}

using Settings = std::vector<std::pair<std::string, nb::bytes>>;

static std::vector<AccyOption> toOptions(const Settings &settings) {
  std::vector<AccyOption> options;
  for (const auto &[key, value] : settings)
    options.push_back({key.c_str(), value.c_str()});
  return options;
}

static Artifact compileBuilt(Builder &builder, const Values &results,
                             const Settings &settings) {
  std::vector<AccyOption> options = toOptions(settings);
  nb::gil_scoped_release released;
  Artifact artifact;
  checkProgram(accyBuilderCompile(builder.raw, results.data(), results.size(),
                                  options.data(), options.size(),
                                  &artifact.raw));
  return artifact;
}

/// It empties `text`, which may hold a model's weights, as it reads it.
static Artifact compile(nb::bytearray &text, const nb::bytes &name,
                        const Settings &settings) {
  auto drain = [&](char *to) {
    constexpr size_t kPiece = 1 << 24;
    nb::gil_scoped_acquire held;
    while (size_t end = text.size()) {
      size_t start = end - std::min(end, kPiece);
      std::copy(text.c_str() + start, text.c_str() + end, to + start);
      if (PyByteArray_Resize(text.ptr(), static_cast<Py_ssize_t>(start)) != 0) {
        PyErr_Clear();
        std::copy_n(text.c_str(), start, to);
        return;
      }
    }
  };
  std::vector<AccyOption> options = toOptions(settings);
  size_t size = text.size();
  const char *file = name.c_str();
  nb::gil_scoped_release released;
  Artifact artifact;
  checkProgram(
      accy::capi::compileFilled(size, drain, file, options, &artifact.raw));
  return artifact;
}

static nb::dict getStages() {
  nb::dict stages;
  int64_t version = 0;
  while (const char *name = accyGetStage(stages.size(), &version))
    stages[name] = version;
  return stages;
}

using accy::Size;
using accy::Symbol;

/// As an attribute.
static std::string spell(const Size &size) {
  std::string text;
  llvm::raw_string_ostream os(text);
  size.print(os << "#accy.size<", [&](const Symbol &symbol) {
    llvm::printEscapedString(symbol.name, os << "symbol(\"");
    os << "\", bound = " << symbol.bound << ", least = " << symbol.least
       << ", divisor = " << symbol.divisor << ", typical = " << symbol.typical
       << ")";
  });
  return text + ">";
}

/// Python has the compiler's own algebra, so the two agree on what is equal.
static void bindSize(nb::module_ &module) {
  nb::class_<Size>(module, "Size")
      .def(nb::init<int64_t>())
      .def_static("symbol",
                  [](const std::string &name, int64_t bound, int64_t least,
                     int64_t divisor, int64_t typical) {
                    Symbol symbol{name, bound, least, divisor, typical};
                    if (std::string fault = symbol.findFault(); !fault.empty())
                      throw std::invalid_argument(fault);
                    return Size(symbol);
                  })
      .def("add", [](const Size &lhs, const Size &rhs) { return lhs + rhs; })
      .def("sub", [](const Size &lhs, const Size &rhs) { return lhs - rhs; })
      .def("mul", [](const Size &lhs, const Size &rhs) { return lhs * rhs; })
      .def("floordiv", &Size::floorDiv)
      .def("mod", &Size::mod)
      .def("min", &Size::min)
      .def("max", &Size::max)
      .def("is_at_most", &Size::isAtMost)
      .def("is_same",
           [](const Size &lhs, const Size &rhs) { return lhs == rhs; })
      .def("spell", spell)
      .def("__str__", &Size::str)
      .def_prop_ro("is_constant", &Size::isConstant)
      .def_prop_ro("is_symbol",
                   [](const Size &size) { return size.asSymbol() != nullptr; })
      .def_prop_ro("least", &Size::getLeast)
      .def_prop_ro("bound", &Size::getBound)
      .def_prop_ro("typical", &Size::getTypical)
      .def_prop_ro("names", [](const Size &size) {
        std::vector<std::string> names;
        for (const Symbol &symbol : size.getSymbols())
          names.push_back(symbol.name);
        return names;
      });
}

static void bindBuilder(nb::module_ &module) {
  nb::class_<Builder>(module, "Builder")
      .def("__init__",
           [](Builder *self) {
             (new (self) Builder)->raw = accyBuilderCreate();
           })
      .def("set_location",
           [](Builder &self, const OptionalText &file, unsigned line,
              unsigned column, const char *name) {
             accyBuilderSetLocation(self.raw, orNull(file), line, column);
             if (*name)
               accyBuilderNameLocation(self.raw, name);
           })
      .def("add_argument",
           [](Builder &self, const char *type) {
             AccyValue value = 0;
             checkProgram(accyBuilderAddArgument(self.raw, type, &value));
             return value;
           })
      .def("make_writable",
           [](Builder &self, AccyValue argument) {
             checkProgram(accyBuilderMakeWritable(self.raw, argument));
           })
      .def("name_argument",
           [](Builder &self, AccyValue argument, const char *name) {
             checkProgram(accyBuilderNameArgument(self.raw, argument, name));
           })
      .def("name_result",
           [](Builder &self, size_t result, const char *name) {
             accyBuilderNameResult(self.raw, result, name);
           })
      .def("alias_result",
           [](Builder &self, size_t result, AccyValue argument) {
             checkProgram(accyBuilderAliasResult(self.raw, result, argument));
           })
      .def("set_shape",
           [](Builder &self, AccyValue value, const char *sizes) {
             checkProgram(accyBuilderSetShape(self.raw, value, sizes));
           })
      .def("make_scalar",
           [](Builder &self, AccyValue argument, const char *symbol) {
             checkProgram(accyBuilderMakeScalar(self.raw, argument, symbol));
           })
      .def("require",
           [](Builder &self, const char *size, const char *message) {
             checkProgram(accyBuilderRequire(self.raw, size, message));
           })
      .def("declare_packed",
           [](Builder &self, const std::string &type) {
             checkProgram(accyBuilderDeclarePacked(
                 self.raw, type.empty() ? nullptr : type.c_str()));
           })
      .def("add_constant",
           [](Builder &self, const char *type, const nb::bytes &elements) {
             AccyValue value = 0;
             checkProgram(accyBuilderAddConstant(self.raw, type, view(elements),
                                                 &value));
             return value;
           })
      .def("add_op",
           [](Builder &self, const char *name, const Values &operands,
              const char *attributes, const OptionalText &type, size_t count) {
             Values results(count);
             checkProgram(
                 accyBuilderAddOp(self.raw,
                                  {name, operands.data(), operands.size(),
                                   attributes, orNull(type)},
                                  results.data(), count));
             return results;
           })
      .def("begin_combiner",
           [](Builder &self) {
             checkProgram(accyBuilderBeginCombiner(self.raw));
           })
      .def(
          "begin_region",
          [](Builder &self) { checkProgram(accyBuilderBeginRegion(self.raw)); })
      .def("end_combiner",
           [](Builder &self, const Values &results) {
             checkProgram(accyBuilderEndCombiner(self.raw, results.data(),
                                                 results.size()));
           })
      .def("get_type",
           [](Builder &self, AccyValue value) {
             const char *type = accyBuilderGetType(self.raw, value);
             return type ? type : "";
           })
      .def("compile", compileBuilt)
      .def("print", [](Builder &self, const Values &results) {
        AccyBytes text;
        checkProgram(
            accyBuilderPrint(self.raw, results.data(), results.size(), &text));
        return nb::str(text.data, text.size);
      });
}

void accy::python::bindCompiler(nb::module_ &module) {
  module.def("compile", compile);
  module.def("get_warnings", [](const Artifact &artifact) {
    return toText(accyArtifactGetWarnings(artifact.raw));
  });
  module.def("get_log", [](const Artifact &artifact) {
    return toText(accyArtifactGetLog(artifact.raw));
  });
  module.def("get_stages", getStages);
  module.def("find_target", [](int capability) {
    const char *target = accyFindTarget(capability);
    return target ? OptionalText(target) : std::nullopt;
  });
  bindSize(module);
  bindBuilder(module);
}
