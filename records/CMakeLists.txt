dbe_folder(records USES dbe_filter ICU::uc ICU::data taocpp::pegtl)
