#include "core/stored_tensor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/buffer.h"
#include "core/error.h"

namespace onnx_light {
namespace {

struct File {
  File(const std::string& path, int64_t end) : handle(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    OL_CHECK(handle >= 0, "cannot read ", path, ": ", std::strerror(errno));
    struct stat state;
    if (fstat(handle, &state) == 0 && state.st_size >= end) return;
    close(handle);
    fail(path, " is shorter than its model says. Copy it again, whole.");
  }
  File(const File&) = delete;
  ~File() { close(handle); }

  const int handle;
};

int64_t past_page_start(int64_t position) { return position % sysconf(_SC_PAGESIZE); }

void unmap(Buffer* buffer) {
  const int64_t lead = past_page_start(reinterpret_cast<intptr_t>(buffer->data));
  munmap(static_cast<char*>(buffer->data) - lead, lead + buffer->capacity);
  delete buffer;
}

}  // namespace

Tensor read_tensor(const std::string& path, int64_t offset, DType type, const Shape& shape) {
  OL_CHECK(type != DType::String, "strings cannot be kept in another file");
  const File file(path, checked_add(offset, checked_mul(shape.product(), item_size(type))));
  Tensor tensor(type, shape);
#ifdef MADV_POPULATE_WRITE
  // One call in place of a fault for each page.
  if (!past_page_start(reinterpret_cast<intptr_t>(tensor.raw()))) {
    madvise(tensor.raw(), tensor.bytes(), MADV_POPULATE_WRITE);
  }
#endif
  for (int64_t done = 0; done < tensor.bytes();) {
    const int64_t got =
        pread(file.handle, tensor.raw() + done, tensor.bytes() - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    OL_CHECK(got > 0, "cannot read ", path, ": ", got ? std::strerror(errno) : "it ends early");
    done += got;
  }
  return tensor;
}

Tensor map_tensor(const std::string& path, int64_t offset, DType type, const Shape& shape) {
  const int64_t bytes = checked_mul(shape.product(), item_size(type));
  if (type == DType::String || offset % item_size(type))
    return read_tensor(path, offset, type, shape);
  const File file(path, checked_add(offset, bytes));
  const int64_t lead = past_page_start(offset);
  void* pages = mmap(nullptr, lead + bytes, PROT_READ, MAP_PRIVATE, file.handle, offset - lead);
  if (pages == MAP_FAILED) return read_tensor(path, offset, type, shape);
  return Tensor::adopt(
      type, shape, new Buffer{static_cast<char*>(pages) + lead, bytes, 1, 0, nullptr, 0, unmap});
}

}  // namespace onnx_light
