#include "tests/fuzz/record_layout.h"

void dbe::Fuzz(const std::string& input) { FuzzLayout("layout.dasdl", input); }
