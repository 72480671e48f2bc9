// Prints the key of each update of a source. Usage: DBENTERPRISE_KEY=... follow HOST:PORT SOURCE [POSITION]
#include <dbenterprise/client.h>

#include <iostream>

class Printer : public dbenterprise::Handler {
 public:
  void Take(const dbenterprise::Update& update) override {
    const bool deletes = update.type() == dbenterprise::Update::Type::kDelete;
    for (size_t column = 0; column < update.column_count(); ++column) {
      const dbenterprise::Value value = deletes ? update.before(column) : update.after(column);
      if (update.is_key(column) && std::holds_alternative<int64_t>(value))
        std::cout << update.dataset() << (deletes ? " - " : " + ") << std::get<int64_t>(value) << '\n';
    }
  }

  void Commit(const std::string& position) override { std::cout << "at " << position << '\n'; }
};

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  Printer printer;
  dbenterprise::Follow({.server = argv[1], .source = argv[2], .key = "env:DBENTERPRISE_KEY", .once = true},
                       argc > 3 ? argv[3] : "", printer);
} catch (const dbenterprise::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
