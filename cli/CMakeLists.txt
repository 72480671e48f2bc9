dbe_folder(cli USES dbe_rpc)
target_compile_definitions(dbe_cli PUBLIC DBE_VERSION="${PROJECT_VERSION}")
