/* libpermuted for C. permuted.hpp describes the same operations in full.
 *
 * Functions that can fail return 0, or a code from <permuted/error.hpp> (3 is bad input), and then
 * permuted_last_error() has the message. All are safe from any thread.
 *
 * Zero a struct that starts with struct_size, and set that to its sizeof. */
#ifndef PERMUTED_PERMUTED_H_
#define PERMUTED_PERMUTED_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define PERMUTED_MAX_RANK 64

struct CUstream_st;
typedef struct permuted_client permuted_client;
typedef struct permuted_kernel permuted_kernel;
typedef struct permuted_program permuted_program;
typedef struct permuted_function permuted_function;

typedef struct permuted_size {
  const char* name;
  int64_t extent;
} permuted_size;

/* A number if `value` is not null, or else a tensor. */
typedef struct permuted_operand {
  const double* value;
  const char* dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides; /* Null for dense. */
  int64_t alignment;
} permuted_operand;

typedef struct permuted_pages {
  int64_t axis;
  int64_t count;
  const char* source_index_dtype; /* Null for a side with no indices. */
  const char* destination_index_dtype;
  const int64_t* destination_extent; /* Null for as many as the source has. */
} permuted_pages;

/* As Permutation in <permuted/permutation.hpp>. Leave what you do not use as zero. */
typedef struct permuted_permutation {
  size_t struct_size;
  const char* dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* axes; /* `rank` entries, or null. */
  const char* pattern;
  const permuted_size* sizes;
  size_t size_count;
  const int64_t* source_strides;      /* `rank` entries, or null for dense. */
  const int64_t* destination_strides; /* One for each axis of the result, or null for dense. */
  int64_t source_alignment;
  int64_t destination_alignment;
  const char* source_layout; /* Replaces strides. With a layout, `rank` may be 0. */
  const char* destination_layout;
  const char* destination_dtype;
  const permuted_operand* scale;
  const permuted_operand* bias;
  int conjugates;
  int overflows;               /* Non-zero if float8 and integers should not saturate. */
  const int64_t* padded_shape; /* `rank` entries, or null. */
  double fill;
  const permuted_pages* pages;
  int64_t list_length;
  int in_place;
  int64_t bits;
  double beta;
  double beta_imaginary;
  double scale_imaginary;
  int64_t slots_per_page;
  int64_t max_blocks;
  int truncates;
} permuted_permutation;

/* For the functions that end in _with. Leave null what the permutation does not have. */
typedef struct permuted_pointers {
  size_t struct_size;
  void* destination;
  const void* source;
  const void* scale;
  const void* bias;
  const void* source_pages;
  const void* destination_pages;
  size_t list_length;
  void* const* destinations;
  const void* const* sources;
} permuted_pointers;

/* As Evaluation::Input in <permuted/evaluation.hpp>: an array if it has a dtype, or else a number,
 * for which one of `value`, `integer` and `boolean` is not null. */
typedef struct permuted_input {
  const char* name;
  const char* dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides; /* Null for dense. */
  int64_t alignment;
  const double* value;
  const double* imaginary;
  const int64_t* integer;
  const int* boolean;
} permuted_input;

/* As Evaluation there. Leave what you do not use as zero. */
typedef struct permuted_evaluation {
  size_t struct_size;
  const char* expression;
  const permuted_input* inputs;
  size_t input_count;
  const char* destination_dtype;
  size_t rank;
  const int64_t* shape;               /* Null for what the arrays broadcast to. */
  const int64_t* destination_strides; /* One for each axis of the result, or null for dense. */
  int64_t destination_alignment;
} permuted_evaluation;

/* The library fills it in. */
typedef struct permuted_result {
  char dtype[32];
  size_t rank;
  int64_t shape[PERMUTED_MAX_RANK];
} permuted_result;

/* As Quantization in <permuted/quantization.hpp>. Leave what you do not use as zero. */
typedef struct permuted_quantization {
  size_t struct_size;
  const char* recipe;
  const char* dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides; /* `rank` entries, or null for dense. */
  int omits_rows;         /* Non-zero if there are no `data` and `scales`. */
  int columns;            /* Non-zero if there are `data_t` and `scales_t`. */
  const char* element_dtype;
  const char* scale_layout;
  int power_of_two;
  const char* rounding;
  const permuted_operand* scale;
  const permuted_operand* maximum;
  /* One for each axis of that part, or null for its default. */
  const int64_t* data_strides;
  const int64_t* scales_strides;
  const int64_t* data_t_strides;
  const int64_t* scales_t_strides;
} permuted_quantization;

typedef struct permuted_quantized_pointers {
  size_t struct_size;
  void* data;
  void* scales;
  void* data_t;
  void* scales_t;
  void* tensor_scale;
  void* maximum;
  const void* given;
} permuted_quantized_pointers;

/* The library fills it in. `dtype` is empty if the quantization has no such part. */
typedef struct permuted_quantized_part {
  char dtype[32];
  size_t rank;
  int64_t shape[PERMUTED_MAX_RANK];
  int64_t strides[PERMUTED_MAX_RANK];
  int64_t bytes;
} permuted_quantized_part;

typedef struct permuted_extent_range {
  int64_t axis;
  int64_t first;
  int64_t last;
} permuted_extent_range;

/* Axes are outermost first, and strides count elements. */
typedef struct permuted_tensor_descriptor {
  size_t struct_size;
  const void* base;
  const char* dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides; /* Null for dense. */
  const int64_t* block_shape;
  const char* padding;          /* "zero" (or null), or "nan". */
  const int64_t* swizzle_bytes; /* Null lets it be chosen. */
} permuted_tensor_descriptor;

/* The arguments of cuTensorMapEncodeTiled. Axes are innermost first. */
typedef struct permuted_tensor_map_arguments {
  size_t struct_size;
  int data_type;
  const void* address;
  size_t rank;
  const int64_t* dims;
  const int64_t* strides; /* `rank` - 1 entries, in bytes. */
  const int64_t* box;
  const int64_t* element_strides; /* Null for all 1. */
  int interleave;
  int swizzle;
  int l2_promotion;
  int oob_fill;
} permuted_tensor_map_arguments;

/* A CUtensorMap. */
typedef struct __attribute__((aligned(128))) permuted_tensor_map {
  unsigned char opaque[128];
} permuted_tensor_map;

/* A header or a define. */
typedef struct permuted_named_text {
  const char* name;
  const char* text;
} permuted_named_text;

/* Each list ends with a null, or with an entry whose name is null. A null list is empty. */
typedef struct permuted_program_source {
  size_t struct_size;
  const char* text;
  const char* file_name;
  const permuted_named_text* headers;
  const char* const* include_directories;
  const char* const* name_expressions;
  const permuted_named_text* defines;
  const char* const* options;
  const char* arch;
} permuted_program_source;

typedef struct permuted_launch_config {
  size_t struct_size;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_bytes;
  struct CUstream_st* stream;
} permuted_launch_config;

/* Where a scalar, a pointer or a permuted_tensor_map lies, and its size. */
typedef struct permuted_argument {
  const void* value;
  size_t size;
} permuted_argument;

/* The message of the calling thread's last failure. Valid until that thread fails again. */
const char* permuted_last_error(void);

/* `server` and `token` may be null. */
int permuted_client_create(const char* server, const char* token, permuted_client** client);
void permuted_client_destroy(permuted_client* client);

int permuted_client_launch(const permuted_client* client, const permuted_permutation* permutation,
                           void* destination, const void* source, struct CUstream_st* stream);
int permuted_client_prepare(const permuted_client* client, const permuted_permutation* permutation,
                            const permuted_extent_range* ranges, size_t range_count);
/* Waits until every shape so far has its best kernel, as Client::settle does. */
int permuted_client_settle(const permuted_client* client);

int permuted_kernel_create(const permuted_client* client, const permuted_permutation* permutation,
                           permuted_kernel** kernel);
int permuted_kernel_launch(const permuted_kernel* kernel, void* destination, const void* source,
                           struct CUstream_st* stream);
void permuted_kernel_destroy(permuted_kernel* kernel);

int permuted_result_shape(const permuted_permutation* permutation, int64_t shape[PERMUTED_MAX_RANK],
                          size_t* rank);
int permuted_permute_on_host(const permuted_permutation* permutation, void* destination,
                             const void* source);

/* As set_host_threads in <permuted/host.hpp>. */
int permuted_set_host_threads(int count);
int permuted_host_threads(void);

int permuted_client_launch_with(const permuted_client* client,
                                const permuted_permutation* permutation,
                                const permuted_pointers* pointers, struct CUstream_st* stream);
int permuted_kernel_launch_with(const permuted_kernel* kernel, const permuted_pointers* pointers,
                                struct CUstream_st* stream);
int permuted_permute_on_host_with(const permuted_permutation* permutation,
                                  const permuted_pointers* pointers);

/* `arrays` has a pointer for each of the `count` inputs that are arrays, in their order. */
int permuted_client_evaluate(const permuted_client* client, const permuted_evaluation* evaluation,
                             void* destination, const void* const* arrays, size_t count,
                             struct CUstream_st* stream);
int permuted_evaluate_on_host(const permuted_evaluation* evaluation, void* destination,
                              const void* const* arrays, size_t count);
int permuted_describe_result(const permuted_evaluation* evaluation, permuted_result* result);
int permuted_client_prepare_evaluation(const permuted_client* client,
                                       const permuted_evaluation* evaluation,
                                       const permuted_extent_range* ranges, size_t range_count);
int permuted_kernel_create_for_evaluation(const permuted_client* client,
                                          const permuted_evaluation* evaluation,
                                          permuted_kernel** kernel);
int permuted_kernel_evaluate(const permuted_kernel* kernel, void* destination,
                             const void* const* arrays, size_t count, struct CUstream_st* stream);

/* `name` is that of a field of permuted_quantized_pointers, such as "scales". */
int permuted_describe_part(const permuted_quantization* quantization, const char* name,
                           permuted_quantized_part* part);
int permuted_client_quantize(const permuted_client* client,
                             const permuted_quantization* quantization,
                             const permuted_quantized_pointers* destination, const void* source,
                             struct CUstream_st* stream);
int permuted_client_dequantize(const permuted_client* client,
                               const permuted_quantization* quantization, void* destination,
                               const permuted_quantized_pointers* source,
                               struct CUstream_st* stream);
int permuted_quantize_on_host(const permuted_quantization* quantization,
                              const permuted_quantized_pointers* destination, const void* source);
int permuted_dequantize_on_host(const permuted_quantization* quantization, void* destination,
                                const permuted_quantized_pointers* source);

/* The elements that a buffer with this layout needs. */
int permuted_layout_cosize(const char* layout, int64_t* cosize);

int permuted_encode_descriptor(const permuted_tensor_descriptor* descriptor,
                               permuted_tensor_map* map);
int permuted_encode_arguments(const permuted_tensor_map_arguments* arguments,
                              permuted_tensor_map* map);

int permuted_program_create(const permuted_client* client, const permuted_program_source* source,
                            permuted_program** program);
/* NVRTC's warnings. Valid as long as the program. */
const char* permuted_program_log(const permuted_program* program);
void permuted_program_destroy(permuted_program* program);

int permuted_function_create(const permuted_program* program, const char* name,
                             permuted_function** function);
int permuted_function_launch(const permuted_function* function,
                             const permuted_launch_config* config,
                             const permuted_argument* arguments, size_t count);
void permuted_function_destroy(permuted_function* function);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* PERMUTED_PERMUTED_H_ */
