# Run with -DROOT=folder -DFILES=a|b|.. -DOUTPUT=file.cpp. Writes the definition of kernel_templates().
string(REPLACE "|" ";" files "${FILES}")
set(entries "")
foreach(file IN LISTS files)
  file(RELATIVE_PATH name "${ROOT}" "${file}")
  file(READ "${file}" text)
  string(APPEND entries "      {\"${name}\", R\"cuda(${text})cuda\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"jit/codegen/templates.hpp\"

std::span<const permuted::SourceFile> permuted::kernel_templates() {
  static constexpr SourceFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
