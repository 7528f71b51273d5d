#include "signature.hpp"

#include <bit>

namespace permuted::python {

// From dlpack.h, version 1.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* earlier;
  std::array<const void*, 3> functions_with_ownership;
  int (*describe)(void* object, nb::dlpack::dltensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

namespace {

constexpr int kMaxValueDepth = 2;
constexpr std::uintptr_t kFullAlignment = 256;

// Goes before each value, so that no two sequences of values give the same numbers.
enum Tag : std::int64_t {
  kNone,
  kBool,
  kInteger,
  kReal,
  kComplex,
  kText,
  kSequence,
  kIdentity,
  kArray
};

PyObject* interned(const char* name) { return PyUnicode_InternFromString(name); }

bool is_true(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result).is(Py_True);
}

// FSDP and offloading free a tensor's memory, and leave its shape as it was.
bool has_its_memory(nb::handle array, const nb::dlpack::dltensor& tensor) {
  static PyObject* const kStorage = interned("untyped_storage");
  static PyObject* const kBytes = interned("nbytes");
  static PyObject* const kOffset = interned("storage_offset");
  const auto ask = [](nb::handle object, PyObject* method) {
    PyObject* answer = PyObject_CallMethodObjArgs(object.ptr(), method, nullptr);
    if (answer == nullptr) throw nb::python_error();
    return nb::steal(answer);
  };
  auto last = nb::cast<std::int64_t>(ask(array, kOffset));
  for (int axis = 0; axis < tensor.ndim; ++axis)
    last += (tensor.shape[axis] - 1) * tensor.strides[axis];
  return (last + 1) * tensor.dtype.bits * tensor.dtype.lanes <=
         8 * nb::cast<std::int64_t>(ask(ask(array, kStorage), kBytes));
}

// Types of elements, which live as long as the process.
bool stands_by_identity(nb::handle value) {
  if (PyType_Check(value.ptr()) != 0)
    return PyType_HasFeature(reinterpret_cast<PyTypeObject*>(value.ptr()), Py_TPFLAGS_HEAPTYPE) ==
           0;
  static nb::handle torch_dtype;  // Guarded by the GIL.
  if (!torch_dtype.is_valid() && nb::repr(value.type()).equal(nb::str("<class 'torch.dtype'>")))
    torch_dtype = value.type().inc_ref();
  return value.type().is(torch_dtype);
}

}  // namespace

const ExchangeApi* exchange_api_of(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return api->major_version == 1 && api->describe != nullptr ? api : nullptr;
}

const ArrayKind* Signature::kind_of(nb::handle array) const {
  for (const auto& [type, kind] : kinds_) {
    if (type.is(array.type())) return &kind;
  }
  return nullptr;
}

bool Signature::start_with(const ArrayKind& kind) {
  kind_ = &kind;
  add_number(kArray);
  add_number(reinterpret_cast<std::intptr_t>(kind.read.ptr()));
  return kind.is_watched.is_none() || !is_true(PyObject_CallNoArgs(kind.is_watched.ptr()));
}

bool Signature::add_argument(nb::handle value) {
  const ArrayKind* kind = kind_of(value);
  if (kind == nullptr) return add_value(value, 0);
  return (kind_ == nullptr ? start_with(*kind) : kind->read.is(kind_->read)) && add_array(value);
}

bool Signature::add_input(nb::handle value) {
  PyObject* object = value.ptr();
  int overflow = 0;
  if (PyLong_CheckExact(object)) PyLong_AsLongLongAndOverflow(object, &overflow);
  const Tag tag = PyFloat_Check(object)       ? kReal
                  : PyLong_CheckExact(object) ? kInteger
                  : PyComplex_Check(object)   ? kComplex
                                              : kNone;
  if (tag == kNone) return add_argument(value);
  add_number(tag);
  return overflow == 0;
}

void Signature::add_number(std::int64_t number) {
  numbers.append(reinterpret_cast<const char*>(&number), sizeof number);
}

bool Signature::add_value(nb::handle value, int depth) {  // NOLINT(misc-no-recursion): bounded
  PyObject* object = value.ptr();
  const auto add = [this](Tag tag, std::int64_t number) {
    add_number(tag);
    add_number(number);
    return true;
  };
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    return add(kInteger, PyLong_AsLongLongAndOverflow(object, &overflow)) && overflow == 0;
  }
  if (value.is_none()) return add(kNone, 0);
  if (PyBool_Check(object)) return add(kBool, value.is(Py_True) ? 1 : 0);
  if (PyFloat_CheckExact(object))
    return add(kReal, std::bit_cast<std::int64_t>(PyFloat_AsDouble(object)));
  if (PyComplex_CheckExact(object)) {
    return add(kComplex, std::bit_cast<std::int64_t>(PyComplex_RealAsDouble(object))) &&
           add(kComplex, std::bit_cast<std::int64_t>(PyComplex_ImagAsDouble(object)));
  }
  if (PyUnicode_CheckExact(object)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (text == nullptr) throw nb::python_error();
    add(kText, size);
    numbers.append(text, size);
    return true;
  }
  if ((PyTuple_Check(object) || PyList_CheckExact(object)) && depth < kMaxValueDepth) {
    const bool is_tuple = PyTuple_Check(object);
    const Py_ssize_t size = is_tuple ? PyTuple_Size(object) : PyList_Size(object);
    add(kSequence, size);
    for (Py_ssize_t i = 0; i < size; ++i) {
      if (!add_value(is_tuple ? PyTuple_GetItem(object, i) : PyList_GetItem(object, i), depth + 1))
        return false;
    }
    return true;
  }
  return stands_by_identity(value) && add(kIdentity, reinterpret_cast<std::intptr_t>(object));
}

bool Signature::add_array(nb::handle array) {
  static PyObject* const kRequiresGrad = interned("requires_grad");
  add_number(kArray);
  void* pointer = nullptr;
  if (!(kind_->exchange != nullptr ? read_by_exchange(array, pointer)
                                   : read_by_python(array, pointer)))
    return false;
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(pointer) | kFullAlignment;
  add_number(std::countr_zero(bits));
  const bool needs_gradient = !kind_->needs_gradient.is_none() &&
                              is_true(PyObject_GetAttr(array.ptr(), kRequiresGrad)) &&
                              is_true(PyObject_CallNoArgs(kind_->needs_gradient.ptr()));
  add_number(needs_gradient ? 1 : 0);
  arrays.push_back({array, pointer});
  return true;
}

bool Signature::read_by_exchange(nb::handle array, void*& pointer) {
  nb::dlpack::dltensor tensor;
  if (kind_->exchange->describe(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  // DLPack has no word for a view that shows other values than its memory holds.
  static PyObject* const kIsNegated = interned("is_neg");
  static PyObject* const kIsConjugated = interned("is_conj");
  const auto has_flag = [&](PyObject* flag) {
    return is_true(PyObject_CallMethodObjArgs(array.ptr(), flag, nullptr));
  };
  const bool is_complex = tensor.dtype.code == static_cast<int>(nb::dlpack::dtype_code::Complex);
  if (has_flag(kIsNegated) || (is_complex && has_flag(kIsConjugated))) return false;
  const auto [device_type, device] = tensor.device;
  const bool is_cuda = device_type == nb::device::cuda::value;
  if ((!is_cuda && device_type != nb::device::cpu::value) ||
      (tensor.ndim > 0 && tensor.strides == nullptr) || tensor.data == nullptr ||
      !has_its_memory(array, tensor))
    return false;
  // DLPack has one name for several of PyTorch's types. Each of those lives as long as the process.
  static PyObject* const kDtype = interned("dtype");
  add_number(reinterpret_cast<std::intptr_t>(nb::getattr(array, nb::handle(kDtype)).ptr()));
  void* current = nullptr;
  if (arrays.empty()) device_ = tensor.device;
  if (is_cuda && stream == nullptr) {
    if (kind_->exchange->current_stream(device_type, device, &current) != 0)
      throw nb::python_error();
    stream = static_cast<Stream>(current);
  }
  pointer = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  for (const std::int64_t number : {device_type, device, tensor.ndim}) add_number(number);
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    add_number(tensor.shape[axis]);
    add_number(tensor.strides[axis]);
  }
  return true;
}

bool Signature::read_by_python(nb::handle array, void*& pointer) {
  const nb::object answer = kind_->read(array);
  if (answer.is_none()) return false;
  pointer = pointer_at(nb::cast<Address>(answer[0]));
  if (stream == nullptr) stream = pointer_at<CUstream_st>(nb::cast<Address>(answer[1]));
  return add_value(answer[2], 0);
}

void* Signature::pointer_of(nb::handle array, std::int64_t bytes,
                            std::span<const std::int64_t> strides) const {
  if (kind_->exchange == nullptr) return pointer_at(nb::cast<Address>(kind_->read(array)[0]));
  nb::dlpack::dltensor tensor;
  if (kind_of(array) == nullptr) return nullptr;
  if (kind_->exchange->describe(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return nullptr;
  }
  if (!strides.empty() && std::ssize(strides) != tensor.ndim) return nullptr;
  std::int64_t elements = 1;
  for (int axis = tensor.ndim; axis-- > 0; elements *= tensor.shape[axis]) {
    const std::int64_t wanted = strides.empty() ? elements : strides[axis];
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != wanted) return nullptr;
  }
  const bool fits = elements * tensor.dtype.bits * tensor.dtype.lanes == bytes * 8 &&
                    tensor.device.device_type == device_.device_type &&
                    tensor.device.device_id == device_.device_id;
  return fits ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
}

}  // namespace permuted::python
