# Run with -DFILES=a|b|.. -DOUTPUT=file.cpp. Writes the definition of kernel_templates().
string(REPLACE "|" ";" files "${FILES}")
set(entries "")
foreach(file IN LISTS files)
  get_filename_component(name "${file}" NAME)
  file(READ "${file}" text)
  string(APPEND entries "      {\"${name}\", R\"cuda(${text})cuda\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"server/codegen/templates.hpp\"

std::span<const permuted::SourceFile> permuted::kernel_templates() {
  static constexpr SourceFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
