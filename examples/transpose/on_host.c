/* Transposes a matrix in host memory, from C. */
#include <permuted/permuted.h>
#include <stdio.h>

int main(void) {
  const int32_t matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
  int32_t transposed[3][2];
  const int64_t shape[] = {2, 3};
  const permuted_permutation transpose = {
      .struct_size = sizeof transpose, .dtype = "int32", .rank = 2, .shape = shape};

  if (permuted_permute_on_host(&transpose, transposed, matrix) != 0) {
    fprintf(stderr, "%s\n", permuted_last_error());
    return 1;
  }
  for (int row = 0; row < 3; ++row) printf("%d %d\n", transposed[row][0], transposed[row][1]);
  return 0;
}
