/* What host functions ask of the GPU. `host_memory.h` in the runtime says what each of these does. */
#include <map>
#include <vector>

typedef void* kern_option;
#define KERN_NAMES_CALLS true

/* A tag from here on stands for a call's note, and the tag of what it called. */
#define KERN_FIRST_CALL_TAG 0x1000000u
typedef std::pair<uint32_t, const char*> kern_tagged;
static std::vector<kern_tagged> kern_tagged_calls;
static std::map<kern_tagged, uint32_t> kern_call_tags;

/* The tag of an entry, as this thread's calls launch it. */
KERN_HELPER uint32_t kern_tag_in_calls(uint32_t tag) {
    std::lock_guard<std::mutex> alone(kern_faults_lock);
    for (const kern_call* call = kern_calls; call; call = call->outer) {
        uint32_t& known = kern_call_tags[kern_tagged(tag, call->note)];
        if (!known) {
            known = KERN_FIRST_CALL_TAG + (uint32_t)kern_tagged_calls.size();
            kern_tagged_calls.push_back(kern_tagged(tag, call->note));
        }
        tag = known;
    }
    return tag;
}

/* Gives 0 unless the tag is a call's. */
KERN_HELPER int kern_report_call(uint32_t tag, uint32_t site, const uint64_t* arguments, const int64_t* thread) {
    if (tag < KERN_FIRST_CALL_TAG || tag - KERN_FIRST_CALL_TAG >= kern_tagged_calls.size()) return 0;
    const kern_tagged call = kern_tagged_calls[tag - KERN_FIRST_CALL_TAG];
    const int code = kern_report(call.first, site, arguments, thread);
    kern_add_note(call.second);
    return code;
}

KERN_HELPER int kern_device_allocate(char** address, size_t bytes, kern_option stream) {
    const cudaError_t status = cudaMallocAsync((void**)address, bytes, (cudaStream_t)stream);
    if (status != cudaErrorMemoryAllocation) return status ? kern_cuda_fail(status) : 0;
    cudaGetLastError();
    *address = NULL;
    return 0;
}

KERN_HELPER void kern_device_free(char* address, kern_option stream) { cudaFreeAsync(address, (cudaStream_t)stream); }

KERN_HELPER int kern_device_fill(char* to, int64_t bytes, const char* element, int64_t size, kern_option stream) {
    return kern_fill_with(to, bytes, element, size, kern_set_on_device, kern_copy_on_device, stream);
}

KERN_HELPER int kern_device_copy(char* to, const char* from, size_t bytes, kern_option stream) {
    return kern_copy_on_device(to, from, bytes, stream);
}

KERN_HELPER int kern_device_wait(kern_option stream) {
    cudaStreamCaptureStatus capturing;
    KERN_CUDA(cudaStreamIsCapturing((cudaStream_t)stream, &capturing));
    if (capturing != cudaStreamCaptureStatusNone) return 0;
    KERN_CUDA(cudaStreamSynchronize((cudaStream_t)stream));
    return kern_take_fault((cudaStream_t)stream);
}

KERN_HELPER int kern_device_read(void* to, const char* from, size_t bytes, kern_option stream) {
    cudaStreamCaptureStatus capturing;
    KERN_CUDA(cudaStreamIsCapturing((cudaStream_t)stream, &capturing));
    if (capturing != cudaStreamCaptureStatusNone)
        return kern_fail(2, "a host function that reads an element cannot be part of a graph");
    KERN_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, (cudaStream_t)stream));
    return kern_device_wait(stream);
}
