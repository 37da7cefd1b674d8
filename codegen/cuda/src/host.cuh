#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>

/* `--use_fast_math` and `--ftz=true` would change the kernels' results. No macro tells of them, so the build is stopped
   by a call that only they leave in. */
#if defined(__NVCC__) && !defined(KERN_ALLOW_FAST_MATH)
extern "C" __device__ int __nvvm_reflect(const char*);
extern "C" __device__ void Kern_needs_this_file_built_without_use_fast_math_or_ftz();
static __global__ __attribute__((used)) void kern_check_flags() {
    if (__nvvm_reflect("__CUDA_FTZ")) Kern_needs_this_file_built_without_use_fast_math_or_ftz();
}
#endif

KERN_HELPER int kern_cuda_fail(cudaError_t error) {
    const bool unavailable = error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver ||
                             error == cudaErrorStubLibrary || error == cudaErrorNoKernelImageForDevice ||
                             error == cudaErrorUnsupportedPtxVersion || error == cudaErrorSystemDriverMismatch;
    cudaGetLastError();
    return kern_fail(unavailable ? 4 : 2, "CUDA failed: %s (%s)", cudaGetErrorString(error), cudaGetErrorName(error));
}

#define KERN_CUDA(call) do { if (cudaError_t error = (call)) return kern_cuda_fail(error); } while (0)
#define KERN_TRY(call) do { if (int code = (call)) return code; } while (0)

/* A counter on the device, and words in the host's memory that a running kernel can reach. Neither is freed.
   The words are not CUDA's, so they outlive `cudaDeviceReset`, which only ends their registration. */
struct kern_channel {
    uint64_t* counter;
    volatile uint64_t* words;
    void* words_on_device;
};

static std::mutex kern_faults_lock, kern_lines_lock;
static kern_channel kern_fault_channels[256], kern_line_channels[256];

static int kern_report(uint32_t tag, uint32_t site, const uint64_t* arguments, const int64_t* thread);

/* Zeroes the counter now, on a stream of its own. */
KERN_HELPER int kern_reset(kern_channel* channel) {
    cudaStream_t stream;
    KERN_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cudaError_t status = cudaMemsetAsync(channel->counter, 0, 8, stream);
    if (!status) status = cudaStreamSynchronize(stream);
    cudaStreamDestroy(stream);
    KERN_CUDA(status);
    return 0;
}

/* Sets a channel up, unless that has been done since the device was last reset. */
KERN_HELPER int kern_connect(kern_channel* channel, size_t words) {
    const size_t page = 65536, bytes = (words * 8 + page - 1) / page * page;
    if (!channel->words) {
        const uintptr_t memory = (uintptr_t)calloc(bytes + page, 1);
        if (!memory) return kern_fail(2, "there is no memory for the messages of kernels");
        channel->words = (volatile uint64_t*)((memory + page - 1) / page * page);
    }
    void* const start = (void*)channel->words;
    cudaPointerAttributes known;
    KERN_CUDA(cudaPointerGetAttributes(&known, start));
    if (known.type == cudaMemoryTypeHost && channel->words_on_device) return 0;
    channel->words_on_device = NULL;
    KERN_CUDA(cudaMalloc(&channel->counter, 8));
    KERN_TRY(kern_reset(channel));
    if (known.type != cudaMemoryTypeHost) KERN_CUDA(cudaHostRegister(start, bytes, cudaHostRegisterMapped));
    KERN_CUDA(cudaHostGetDevicePointer(&channel->words_on_device, start, 0));
    return 0;
}

/* Finds the current device's channel. If `words` is not 0 it is set up, which works even while a graph is captured. */
KERN_HELPER int kern_channel_of(kern_channel* channels, size_t words, kern_channel** channel) {
    int device;
    KERN_CUDA(cudaGetDevice(&device));
    if (device >= 256) return kern_fail(2, "device %d is past the last that Kern can use", device);
    *channel = &channels[device];
    if (!words) return 0;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    KERN_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
    const int code = kern_connect(*channel, words);
    cudaThreadExchangeStreamCaptureMode(&mode);
    return code;
}

/* Returns 3 if a fault has arrived, and makes ready for the next. While a graph is captured, that must wait. */
KERN_HELPER int kern_take_fault(cudaStream_t stream) {
    std::lock_guard<std::mutex> alone(kern_faults_lock);
    kern_channel* channel;
    KERN_TRY(kern_channel_of(kern_fault_channels, 0, &channel));
    if (!channel->words || !channel->words[0]) return 0;
    cudaStreamCaptureStatus capturing;
    KERN_CUDA(cudaStreamIsCapturing(stream, &capturing));
    if (capturing != cudaStreamCaptureStatusNone) return 0;
    /* Threads that still run must go on seeing the claim, or their loops might never end. */
    KERN_CUDA(cudaDeviceSynchronize());
    KERN_TRY(kern_connect(channel, KERN_REPORT_WORDS));
    const uint64_t* report = (const uint64_t*)channel->words;
    const int code = kern_report((uint32_t)(report[0] >> 32), (uint32_t)report[0] - 1, report + KERN_REPORT_ARGUMENTS,
                                 (const int64_t*)report + KERN_REPORT_THREAD);
    channel->words[0] = 0;
    KERN_TRY(kern_reset(channel));
    return code;
}

/* Gives a kernel's `Faults`. */
KERN_HELPER int kern_faults(uint64_t tag, uint64_t* faults) {
    std::lock_guard<std::mutex> alone(kern_faults_lock);
    kern_channel* channel;
    KERN_TRY(kern_channel_of(kern_fault_channels, KERN_REPORT_WORDS, &channel));
    faults[0] = (uintptr_t)channel->counter, faults[1] = (uintptr_t)channel->words_on_device, faults[2] = tag;
    return 0;
}

struct alignas(64) kern_tensor_map {
    uint64_t words[16];
};

/* Describes an array to Hopper's copy engine, as `fill_slot` reads it. No other GPU reads the map. */
KERN_HELPER int kern_encode(kern_tensor_map* map, void* array, uint32_t bytes, int64_t pitch, int64_t columns, uint32_t rows) {
    typedef int Encode(kern_tensor_map*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*,
                       const uint32_t*, int, int, int, int);
    static Encode* const encode = [] {
        void* found = NULL;
#if CUDART_VERSION >= 12050
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault, NULL);
#else
        cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &found, cudaEnableDefault, NULL);
#endif
        return (Encode*)found;
    }();
    int device, major;
    KERN_CUDA(cudaGetDevice(&device));
    KERN_CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
    memset(map, 0, sizeof *map);
    if (major != 9) return 0;
    const uint64_t stride = (uint64_t)pitch * bytes, dims[] = {(uint64_t)columns, 1u << 30, 1u << 31, (1u << 30) + 1};
    const uint64_t strides[] = {stride, 16, (1ull << 34) - stride};
    const uint32_t box[] = {128 / bytes, rows, 1, 1}, ones[] = {1, 1, 1, 1};
    /* The driver's numbers for the unsigned types, for a swizzle of 128 bytes, and for fetching as many. */
    const int type = bytes == 8 ? 4 : (int)bytes / 2, swizzle = 3, fetch = 2;
    if (encode && !encode(map, type, 4, array, dims, strides, box, ones, 0, swizzle, fetch, 0)) return 0;
    return kern_fail(2, "the driver could not make a tensor map");
}

KERN_HELPER int kern_queue(const void* kernel, dim3 grid, dim3 block, int shared_bytes, void** arguments,
                            cudaStream_t stream) {
    if (shared_bytes) {
        const cudaError_t status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
        if (status == cudaErrorInvalidValue && cudaGetLastError())
            return kern_fail(2, "the kernel needs %d bytes of shared memory, more than this GPU gives a block", shared_bytes);
        KERN_CUDA(status);
    }
    KERN_CUDA(cudaLaunchKernel(kernel, grid, block, arguments, (size_t)shared_bytes, stream));
    return 0;
}

/* Sets `lines`, which is the last of the arguments, launches, and prints until the kernel ends. */
KERN_HELPER int kern_run_printing(void (*print)(uint32_t, const uint64_t*), size_t slot_words, uint64_t* lines,
                                     const void* kernel, dim3 grid, dim3 block, int shared_bytes, void** arguments,
                                     cudaStream_t stream) {
    cudaStreamCaptureStatus capturing;
    KERN_CUDA(cudaStreamIsCapturing(stream, &capturing));
    if (capturing != cudaStreamCaptureStatusNone) return kern_fail(2, "a kernel that prints cannot be part of a graph");
    std::lock_guard<std::mutex> alone(kern_lines_lock);
    kern_channel* ring;
    KERN_TRY(kern_channel_of(kern_line_channels, 1 + KERN_RING_WORDS, &ring));
    KERN_TRY(kern_reset(ring));
    const uint64_t slots = KERN_RING_WORDS / slot_words;
    ring->words[0] = 0;
    lines[0] = (uintptr_t)ring->counter, lines[1] = (uintptr_t)ring->words_on_device, lines[2] = slots;
    KERN_TRY(kern_queue(kernel, grid, block, shared_bytes, arguments, stream));
    cudaError_t status = cudaErrorNotReady;
    for (uint64_t line = 0;;) {
        uint64_t* slot = (uint64_t*)ring->words + 1 + line % slots * slot_words;
        if (const uint64_t site = __atomic_load_n(slot, __ATOMIC_ACQUIRE)) {
            print((uint32_t)site - 1, slot + 1);
            memset(slot, 0, slot_words * 8);
            __atomic_store_n(ring->words, ++line, __ATOMIC_RELEASE);
        } else if (status != cudaErrorNotReady) {
            KERN_CUDA(status);
            return 0;
        } else if ((status = cudaStreamQuery(stream)) == cudaErrorNotReady) {
            std::this_thread::sleep_for(std::chrono::microseconds(50));
        }
    }
}

KERN_HELPER int kern_set_on_device(char* to, char byte, size_t bytes, void* stream) {
    KERN_CUDA(cudaMemsetAsync(to, byte, bytes, (cudaStream_t)stream));
    return 0;
}

KERN_HELPER int kern_copy_on_device(char* to, const char* from, size_t bytes, void* stream) {
    KERN_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, (cudaStream_t)stream));
    return 0;
}
