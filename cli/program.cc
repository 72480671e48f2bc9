#include "cli/program.h"

#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>

#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {

Command& Command::Required(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->required()->type_name("");
  return *this;
}

Command& Command::Option(const std::string& name, std::string& value, const std::string& help,
                         const std::string& placeholder) {
  // An empty value is more likely an unset variable than a wish for the default.
  app_->add_option(name, value, help)
      ->type_name(placeholder)
      ->check(CLI::Validator([](const std::string& text) { return text.empty() ? "must not be empty" : ""; }, ""));
  return *this;
}

Command& Command::Option(const std::string& name, std::optional<uint64_t>& value, const std::string& help) {
  const auto take = [&value](const CLI::results_t& texts) {
    return (value = ParseNumber<uint64_t>(texts.back())).has_value();
  };
  app_->add_option(name, CLI::callback_t(take), help)->type_name("N");
  return *this;
}

Command& Command::Option(const std::string& name, std::vector<std::string>& values, const std::string& help,
                         const std::string& placeholder) {
  app_->add_option(name, values, help)->type_name(placeholder)->allow_extra_args(false);
  return *this;
}

Command& Command::Flag(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag(name, value, help);
  return *this;
}

Command& Command::Flag(const std::string& name, std::optional<bool>& value, const std::string& help) {
  CLI::Option* option = app_->add_flag(name, help);
  option->each([&value, name](const std::string& word) {
    if (!CLI::detail::lexical_cast(word, value.emplace())) throw CLI::ConversionError(word, name);
  });
  return *this;
}

Command& Command::OtherWords(std::vector<std::string>& words, const std::string& usage) {
  app_->allow_extras()->fallthrough(false)->final_callback([app = app_, &words] { words = app->remaining(); });
  // Without falling through, the parent's options must be known here too.
  for (CLI::Option* option : app_->get_parent()->get_options()) {
    if (option->get_items_expected_min() == 0) continue;
    app_->add_option_function<std::string>(
            option->get_name(), [option](const std::string& value) { option->add_result(value)->run_callback(); })
        ->group("");
  }
  app_->description(app_->get_description() + "\n" + usage);
  return *this;
}

Command& Command::Arguments(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  app_->add_option(name, values, help)->type_name("");
  return *this;
}

Command& Command::Examples(const std::vector<std::string>& lines) {
  app_->footer("Examples:\n  " + absl::StrJoin(lines, "\n  "));
  return *this;
}

Command& Command::Hidden() {
  app_->group("");
  return *this;
}

Program::Program(const std::string& name, const std::string& summary, const std::vector<std::string>& examples)
    : app_(std::make_unique<CLI::App>(summary, name)) {
  app_->require_subcommand(0, 1)->fallthrough();
  app_->set_help_all_flag("--help-all", "The same for every command");
  app_->set_version_flag("--version", name + " " DBE_VERSION);
  common().Examples(examples).Option(
      "--config", config_, "Default: $DBENTERPRISE_CONFIG, then ./dbenterprise.toml, then the installed file", "FILE");
  // The director's children read its last valid copy, with paths still starting at the original.
  app_->add_option("--accepted-config", accepted_)->group("");
}

Program::~Program() = default;

Command Program::common() { return Command(app_.get()); }

Command Program::Add(const std::string& name, const std::string& summary, std::function<Status()> action) {
  CLI::App* command = app_->add_subcommand(name, summary)->ignore_case()->group("Commands");
  actions_.emplace_back(command, std::move(action));
  return Command(command);
}

Command Program::Add(const std::string& name, const std::string& summary, std::function<Status(const Config&)> action) {
  return Add(name, summary, [this, action = std::move(action)]() -> Status {
    DBE_ASSIGN(const Config config, Load());
    return action(config);
  });
}

Command Program::AddControl(const std::string& name, const std::string& summary,
                            std::function<Status(const Config&)> action) {
  return Add(name, summary, [this, action = std::move(action)]() -> Status {
    const StatusOr<Config> config = Load();
    const StatusOr<Config> in_force = config.ok() ? config : LoadAcceptedConfig(config_file());
    return in_force.ok() ? action(*in_force) : config.status();
  });
}

Command Program::Only(std::function<Status()> action) {
  actions_.emplace_back(app_.get(), std::move(action));
  return common();
}

StatusOr<Config> Program::Load() const {
  if (accepted_.empty()) return LoadConfig(config_file());
  DBE_ASSIGN(const std::string text, ReadFile(accepted_));
  return ParseConfig(text, config_file());
}

int Program::Run(int argc, char** argv) {
  const Status prepared = PrepareProcess();
  Status status = prepared.ok() ? Invalid("expected a command\n\n{}", app_->help()) : prepared;
  try {
    app_->parse(argc, argv);
    for (const auto& [command, action] : actions_) {
      if (prepared.ok() && command->parsed()) status = action();
    }
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app_->exit(error);
    const auto chosen = app_->get_subcommands();
    status = Invalid("{}; see `{} {}--help`", error.what(), app_->get_name(),
                     chosen.empty() ? "" : chosen[0]->get_name() + " ");
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory");
  }
  if (status.ok()) return 0;
  Log(LogLevel::kError, app_->get_name() + ": " + Message(status));
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace dbe
