// The command line that all programs share. It keeps CLI11 out of every other file.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/config.h"

namespace CLI {
class App;
}

namespace dbe {

// The variables given to these methods must outlive Program::Run. A name without dashes is a positional argument.
class Command {
 public:
  explicit Command(CLI::App* app) : app_(app) {}

  Command& Required(const std::string& name, std::string& value, const std::string& help);
  Command& Option(const std::string& name, std::string& value, const std::string& help,
                  const std::string& placeholder = "");
  Command& Option(const std::string& name, std::optional<uint64_t>& value, const std::string& help);
  Command& Option(const std::string& name, std::vector<std::string>& values, const std::string& help,
                  const std::string& placeholder = "");
  // Any number of positional arguments.
  Command& Arguments(const std::string& name, std::vector<std::string>& values, const std::string& help);
  Command& Flag(const std::string& name, bool& value, const std::string& help);
  // Also takes --name=false.
  Command& Flag(const std::string& name, std::optional<bool>& value, const std::string& help);
  // Takes all other words as they are, even those that start with a dash.
  Command& OtherWords(std::vector<std::string>& words, const std::string& usage);
  Command& Examples(const std::vector<std::string>& lines);
  // For what only our own programs call.
  Command& Hidden();

 private:
  CLI::App* app_;
};

class Program {
 public:
  Program(const std::string& name, const std::string& summary, const std::vector<std::string>& examples);
  ~Program();

  Command Add(const std::string& name, const std::string& summary, std::function<Status()> action);
  // For an action that needs the configuration.
  Command Add(const std::string& name, const std::string& summary, std::function<Status(const Config&)> action);
  // The same for one that acts on a running director, whose configuration will do if the file has become invalid.
  Command AddControl(const std::string& name, const std::string& summary, std::function<Status(const Config&)> action);
  // For a program that has no commands.
  Command Only(std::function<Status()> action);
  // Options here may stand before or after the command word.
  Command common();

  Path config_file() const { return ChooseConfigFile(config_); }
  bool config_was_given() const { return !config_.empty(); }
  StatusOr<Config> Load() const;

  // Returns the exit status: 0 done, 1 failed, 2 wrong usage or configuration.
  int Run(int argc, char** argv);

 private:
  std::unique_ptr<CLI::App> app_;
  std::vector<std::pair<CLI::App*, std::function<Status()>>> actions_;
  std::string config_;
  std::string accepted_;
};

}  // namespace dbe
