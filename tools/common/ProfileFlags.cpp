//===- ProfileFlags.cpp - --profile, as accy-run and accy-sim share it ----===//

#include "ProfileFlags.h"

#include "Accy/Runtime/File.h"

#include <iostream>

using namespace accy;
using namespace accy::runtime;
using namespace accy::tools;

void tools::addProfileFlags(std::vector<std::string_view> &options) {
  options.insert(options.end(), {"--profile=", "--trace=", "--memory-gbps=",
                                 "--ptxas=", "--every-block"});
}

Result<ProfileFlags> tools::takeProfileFlags(Arguments &arguments) {
  ProfileFlags flags{.file = arguments.take("--profile")};
  if (flags.file.empty()) {
    for (const char *name :
         {"--trace", "--memory-gbps", "--ptxas", "--every-block"})
      if (arguments.options.contains(name))
        return makeError(name, " needs --profile");
    return flags;
  }
  flags.trace = arguments.take("--trace");
  if (flags.trace.lexically_normal() == flags.file.lexically_normal())
    return makeError("--profile and --trace name the same file");
  sim::ProfileOptions &options = flags.options;
  options.runsEveryBlock = arguments.takeSwitch("--every-block");
  for (const std::string &text : arguments.takeAll("--memory-gbps"))
    if (!parseCount(text, options.memoryGbps) ||
        !(options.memoryGbps >= 1 && options.memoryGbps <= 1e6))
      return makeError("--memory-gbps takes a number from 1 to 1000000, not '",
                       text, "'");
  if (std::string ptxas = arguments.take("--ptxas"); ptxas != "none")
    options.ptxas = ptxas.empty() ? sim::findPtxas() : ptxas;
  return flags;
}

Status ProfileFlags::prepare() const {
  for (const std::filesystem::path &path : {file, trace}) {
    if (path.has_parent_path())
      ACCY_TRY(createFolder(path.parent_path()));
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
      return makeFileError(path, "is a folder, not a file");
  }
  return {};
}

Status ProfileFlags::write(const sim::Profile &profile) const {
  auto put = [](const std::filesystem::path &path, const std::string &text) {
    if (path != "-")
      return writeFile(path, {text});
    std::cout << text;
    return Status();
  };
  if (!trace.empty())
    ACCY_TRY(put(trace, toTrace(profile)));
  ACCY_TRY(put(file, toJson(profile)));
  if (file != "-" && trace != "-")
    std::cout << toTable(profile);
  return {};
}
