/* A user's C program, as the manual shows it. It passes each struct that has a struct_size. */
#include <permuted/permuted.h>
#include <stdio.h>
#include <string.h>

/* These calls need a GPU or a daemon, but the struct is read first. */
static const char* verdict(int code) {
  return code != 0 && strstr(permuted_last_error(), "struct_size") ? "refused" : "read";
}

int main(void) {
  const float matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
  const float scales[3] = {1, 10, 100};
  double result[3][2] = {{0}};
  const int64_t shape[2] = {2, 3};
  const permuted_operand scale = {.dtype = "float32", .rank = 1, .shape = shape + 1};
  permuted_permutation permutation = {.struct_size = sizeof permutation,
                                      .dtype = "float32",
                                      .rank = 2,
                                      .shape = shape,
                                      .destination_dtype = "float64",
                                      .scale = &scale};
  permuted_pointers pointers = {
      .struct_size = sizeof pointers, .destination = result, .source = matrix, .scale = scales};
  if (permuted_permute_on_host_with(&permutation, &pointers) != 0)
    return puts(permuted_last_error());
  for (int row = 0; row < 3; ++row) printf("%g %g\n", result[row][0], result[row][1]);

  permutation.struct_size = 0;
  puts(verdict(permuted_permute_on_host_with(&permutation, &pointers)));

  const permuted_tensor_descriptor descriptor = {.struct_size = sizeof descriptor};
  const permuted_tensor_map_arguments arguments = {.struct_size = sizeof arguments};
  const permuted_program_source source = {.struct_size = sizeof source};
  const permuted_launch_config config = {.struct_size = sizeof config};
  permuted_tensor_map map;
  permuted_client* client = NULL;
  permuted_program* program = NULL;
  if (permuted_client_create("unix:nowhere.sock", NULL, &client) != 0) return 1;
  puts(verdict(permuted_encode_descriptor(&descriptor, &map)));
  puts(verdict(permuted_encode_arguments(&arguments, &map)));
  puts(verdict(permuted_program_create(client, &source, &program)));
  puts(verdict(permuted_function_launch(NULL, &config, NULL, 0)));
  permuted_client_destroy(client);
  return 0;
}
